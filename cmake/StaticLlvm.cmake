# Loading the shared libLLVM takes as long as compiling a small kernel, so the compiler links the archives instead.
# So does the simulator, since libLLVM would bring libstdc++ and a dozen other libraries into the user's program.
option(PTX2AMD_STATIC_LLVM "Link LLVM into the programs and the simulator, where LLVM's archives are installed" ON)

# ptx2amd_find_llvm_archives(VARIABLE COMPONENT...): the list is empty if the shared libLLVM is to be used.
function(ptx2amd_find_llvm_archives variable)
  execute_process(COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-config --link-static --libnames ${ARGN}
                  OUTPUT_VARIABLE names RESULT_VARIABLE failed ERROR_QUIET)
  if(failed OR NOT PTX2AMD_STATIC_LLVM)
    set(names "")
  endif()
  separate_arguments(names)
  list(TRANSFORM names STRIP)
  list(FILTER names EXCLUDE REGEX Polly)
  list(TRANSFORM names PREPEND ${LLVM_LIBRARY_DIR}/)
  set(${variable} ${names} PARENT_SCOPE)
endfunction()

function(ptx2amd_link_llvm_statically program)
  ptx2amd_find_llvm_archives(archives amdgpu amdgputargetmca debuginfodwarf dtlto irreader lto mca option passes)
  if(NOT archives)
    return()
  endif()

  # For link-time optimisation, which is never used here, lld refers to Polly and initialises every back end.
  set(unused ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM unused AMDGPU)
  set(stubs "#include <cstdlib>\nvoid getPollyPluginInfo() { std::abort(); }\n")
  foreach(back_end IN LISTS unused)
    foreach(part Target TargetInfo TargetMC AsmPrinter AsmParser)
      string(APPEND stubs "extern \"C\" void LLVMInitialize${back_end}${part}() {}\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT UnusedBackEnds.cpp CONTENT "${stubs}")
  target_sources(${program} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/UnusedBackEnds.cpp)

  if(NOT TARGET ptx2amd-llvm-archives)
    add_library(ptx2amd-llvm-archives INTERFACE)
    target_link_libraries(ptx2amd-llvm-archives INTERFACE ${archives} ${PTX2AMD_ZLIB_ARCHIVE} ${PTX2AMD_ZSTD_ARCHIVE})
  endif()
  target_link_libraries(${program} PRIVATE ptx2amd-self-contained)
  # A fixed address spares the loader the relocation of LLVM's tables.
  target_link_options(${program} PRIVATE -no-pie)
  # Code can be in huge pages only if its addresses and file offsets agree to that size.
  target_link_options(${program} PRIVATE LINKER:-z,max-page-size=0x200000)
  set_target_properties(${program} PROPERTIES PTX2AMD_LINKS_LLVM_STATICALLY ON)
endfunction()
