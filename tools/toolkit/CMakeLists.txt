file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ptx2amd-stand-ins OBJECT ${sources})
target_link_libraries(ptx2amd-stand-ins PUBLIC ptx2amd-llvm ptx2amd-base)
ptx2amd_precompile(ptx2amd-stand-ins llvm)
add_executable(ptx2amd-toolkit)
target_link_libraries(ptx2amd-toolkit PRIVATE ptx2amd-stand-ins)
include(StaticLlvm)
ptx2amd_link_llvm_statically(ptx2amd-toolkit)

set(folder ${PROJECT_BINARY_DIR}/libexec/ptx2amd)
set_target_properties(ptx2amd-toolkit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
# A ptxas that needs no shadow toolkit.
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ptx2amd-toolkit ${folder}/ptxas SYMBOLIC)

# `exec` puts this folder last on PATH. Programs ask for the second name on devices of capability 10.0 and later.
foreach(name ptxas ptxas-blackwell)
  configure_file(fallback-ptxas.sh ${folder}/fallback/${name} COPYONLY)
  install(PROGRAMS fallback-ptxas.sh DESTINATION libexec/ptx2amd/fallback RENAME ${name})
endforeach()
