find_package(CLI11 REQUIRED)

file(GLOB verbs CONFIGURE_DEPENDS *.cpp)
list(FILTER verbs EXCLUDE REGEX "/Main\\.cpp$")
add_library(ptx2amd-verbs OBJECT ${verbs})
target_link_libraries(ptx2amd-verbs PUBLIC ptx2amd-driver ptx2amd-inspect
                                           ptx2amd-jit ptx2amd-runtime ${CMAKE_DL_LIBS})
ptx2amd_precompile(ptx2amd-verbs llvm)
set_source_files_properties(SelfTest.cpp PROPERTIES COMPILE_DEFINITIONS PTX2AMD_VERSION="${PROJECT_VERSION}")

# CLI11 cannot use the precompiled header.
add_library(ptx2amd-main OBJECT Main.cpp)
target_link_libraries(ptx2amd-main PRIVATE CLI11::CLI11 ptx2amd-llvm)
target_compile_definitions(ptx2amd-main PRIVATE PTX2AMD_VERSION="${PROJECT_VERSION}")

add_executable(ptx2amd)
target_link_libraries(ptx2amd PRIVATE ptx2amd-main ptx2amd-verbs)
set_target_properties(ptx2amd PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/ptx2amd/host")
include(StaticLlvm)
ptx2amd_link_llvm_statically(ptx2amd)

# mimalloc comes after the C library, so it takes over `new` and leaves `malloc` as it is.
find_library(PTX2AMD_MIMALLOC mimalloc)
if(PTX2AMD_MIMALLOC)
  target_link_options(ptx2amd PRIVATE "LINKER:--push-state,--no-as-needed,-lc,${PTX2AMD_MIMALLOC},--pop-state")
  # Debian has no archive of it, so its shared library goes along.
  file(REAL_PATH ${PTX2AMD_MIMALLOC} library)
  string(REGEX MATCH "libmimalloc\\.so\\.[0-9]+" soname ${library})
  install(FILES ${library} DESTINATION lib/ptx2amd/host RENAME ${soname})
endif()
set_source_files_properties(Allocator.cpp PROPERTIES COMPILE_DEFINITIONS PTX2AMD_MIMALLOC=$<BOOL:${PTX2AMD_MIMALLOC}>)
