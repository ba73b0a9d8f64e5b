# Flags, dependencies and helpers that every folder shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Nearly all time is spent in libLLVM or the simulator, which asks for more itself. Assertions stay on.
set(CMAKE_CXX_FLAGS_RELEASE -O1)

# The build tree has the shape of an installed prefix.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(PTX2AMD_DROP_IN_DIR ${PROJECT_BINARY_DIR}/lib/ptx2amd)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
if(PTX2AMD_WERROR)
  add_compile_options(-Werror)
endif()
if(PTX2AMD_FUZZ)
  add_compile_options(-gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
add_link_options(LINKER:--as-needed)

find_package(Threads REQUIRED)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_program(PTX2AMD_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

add_library(ptx2amd-llvm INTERFACE)
target_include_directories(ptx2amd-llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
# See StaticLlvm.cmake for the exception.
target_link_libraries(ptx2amd-llvm INTERFACE
                      $<IF:$<BOOL:$<TARGET_PROPERTY:PTX2AMD_LINKS_LLVM_STATICALLY>>,ptx2amd-llvm-archives,LLVM>)

find_library(PTX2AMD_ZLIB_ARCHIVE NAMES libz.a z REQUIRED)
find_library(PTX2AMD_ZSTD_ARCHIVE NAMES libzstd.a zstd REQUIRED)

# For a library that is loaded into other people's programs, which may have their own C++ runtime, zstd and so on.
# It needs only the C library, and so do the programs that link this.
add_library(ptx2amd-self-contained INTERFACE)
target_link_libraries(ptx2amd-self-contained INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
add_library(ptx2amd-old-glibc OBJECT cmake/OldGlibc.c)
if(NOT PTX2AMD_FUZZ)
  target_link_libraries(ptx2amd-self-contained INTERFACE $<TARGET_OBJECTS:ptx2amd-old-glibc> m)
  target_link_options(ptx2amd-self-contained INTERFACE LINKER:--wrap=hypot)
  target_link_options(ptx2amd-self-contained INTERFACE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL
                                                       LINKER:--gc-sections)
endif()

# Adds each folder below the current one that has a CMakeLists.txt.
macro(ptx2amd_add_subdirectories)
  file(GLOB ptx2amd_lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(ptx2amd_list IN LISTS ptx2amd_lists)
    cmake_path(GET ptx2amd_list PARENT_PATH ptx2amd_folder)
    add_subdirectory(${ptx2amd_folder})
  endforeach()
endmacro()

# ptx2amd_precompile(TARGET std|llvm): reuses a precompiled header, which takes seconds off each file.
# The target must add no compile flags or definitions of its own.
function(ptx2amd_precompile target kind)
  target_precompile_headers(${target} REUSE_FROM ptx2amd-pch-${kind})
endfunction()

set(std_headers algorithm array atomic bit cmath condition_variable cstdint cstring filesystem functional map memory
                mutex optional set span string string_view thread unordered_map variant vector)
set(llvm_headers ${std_headers} llvm/IR/Dominators.h llvm/IR/IRBuilder.h llvm/IR/InstIterator.h llvm/IR/IntrinsicInst.h
                 llvm/IR/IntrinsicsAMDGPU.h llvm/IR/Module.h llvm/IR/PassManager.h llvm/IR/PatternMatch.h
                 llvm/Support/FormatVariadic.h llvm/Support/SourceMgr.h)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pch.cpp CONTENT "")
foreach(kind std llvm)
  add_library(ptx2amd-pch-${kind} STATIC ${PROJECT_BINARY_DIR}/pch.cpp)
  list(TRANSFORM ${kind}_headers REPLACE "(.+)" "<\\1>" OUTPUT_VARIABLE headers)
  target_precompile_headers(ptx2amd-pch-${kind} PRIVATE ${headers})
endforeach()
target_link_libraries(ptx2amd-pch-llvm PRIVATE ptx2amd-llvm)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Without this ccache cannot reuse a precompiled header.
  foreach(kind std llvm)
    target_compile_options(ptx2amd-pch-${kind} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endforeach()
endif()
