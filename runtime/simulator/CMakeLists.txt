file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ptx2amd-sim MODULE ${sources})
target_include_directories(ptx2amd-sim PRIVATE .)
target_link_libraries(ptx2amd-sim PRIVATE ptx2amd-base ptx2amd-self-contained)
include(StaticLlvm)
ptx2amd_find_llvm_archives(archives amdgpudisassembler debuginfodwarf symbolize)
if(archives)
  target_include_directories(ptx2amd-sim SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_link_libraries(ptx2amd-sim PRIVATE ${archives} ${PTX2AMD_ZLIB_ARCHIVE} ${PTX2AMD_ZSTD_ARCHIVE})
else()
  target_link_libraries(ptx2amd-sim PRIVATE ptx2amd-llvm)
endif()
# Host arithmetic stands in for the GPU's, so nothing may fuse. Device memory is read under many types.
target_compile_options(ptx2amd-sim PRIVATE -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing
                       $<IF:$<CXX_COMPILER_ID:Clang>,-Wno-pass-failed,-fvect-cost-model=dynamic>)
target_link_options(ptx2amd-sim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,defs)
# By this libcuda finds the plugin that the runtime has loaded.
target_link_options(ptx2amd-sim PRIVATE LINKER:-soname,libptx2amd-sim.so)
set_target_properties(ptx2amd-sim PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
