# Under PTX2AMD_FUZZ these are libFuzzer programs; see fuzz.sh. Otherwise they are only compiled.
function(ptx2amd_add_fuzzer name)
  cmake_parse_arguments(arg "" "FOLDER" "SOURCES;LINK" ${ARGN})
  file(GLOB sources Fuzz${name}*.cpp)
  add_library(fuzz-${name}-target OBJECT ${sources})
  target_include_directories(fuzz-${name}-target PUBLIC ${PROJECT_SOURCE_DIR}/${arg_FOLDER})
  target_link_libraries(fuzz-${name}-target PUBLIC ptx2amd-llvm ${arg_LINK})
  ptx2amd_precompile(fuzz-${name}-target llvm)
  if(PTX2AMD_FUZZ)
    list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/${arg_FOLDER}/)
    add_executable(fuzz-${name} ${arg_SOURCES})
    target_link_libraries(fuzz-${name} PRIVATE fuzz-main fuzz-${name}-target -fsanitize=fuzzer)
    # What the reader does not reach may need files that are not listed.
    target_compile_options(fuzz-${name} PRIVATE -ffunction-sections)
    target_link_options(fuzz-${name} PRIVATE LINKER:--gc-sections)
  endif()
endfunction()

add_library(fuzz-main OBJECT Fuzz.cpp)
ptx2amd_add_fuzzer(Ptx LINK ptx2amd-driver FOLDER lib/Driver)
ptx2amd_add_fuzzer(Outline LINK ptx2amd-jit ptx2amd-ptx)
ptx2amd_add_fuzzer(Fatbin LINK ptx2amd-jit)
ptx2amd_add_fuzzer(Object LINK ptx2amd-base FOLDER runtime/simulator
                   SOURCES isa/Arch.cpp Basics.cpp exec/Image.cpp exec/Memory.cpp exec/Probes.cpp exec/SourceLines.cpp)
ptx2amd_add_fuzzer(Array LINK ptx2amd-base FOLDER tools/ptx2amd SOURCES HostArray.cpp)
ptx2amd_add_fuzzer(Cache LINK ptx2amd-jit)
ptx2amd_add_fuzzer(Commands FOLDER runtime/simulator
                   SOURCES Basics.cpp exec/Names.cpp isa/SmallFloat.cpp tools/DebugArithmetic.cpp tools/DebugExpressions.cpp
                           tools/DebugSession.cpp tools/DebugTerms.cpp tools/Filter.cpp tools/SourceVariables.cpp)
