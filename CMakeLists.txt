cmake_minimum_required(VERSION 3.25)
project(ptx2amd VERSION 0.2.0 DESCRIPTION "An ahead-of-time compiler from NVIDIA PTX to AMDGPU code objects"
        LANGUAGES C CXX)

option(PTX2AMD_WERROR "Treat compiler warnings as errors" OFF)
option(PTX2AMD_FUZZ "Build the fuzzers, and everything under ASan and UBSan" OFF)
option(PTX2AMD_BUILD_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(BuildSettings)

add_subdirectory(lib)
include_directories(include) # After lib, whose layers see only the headers of those that they link.
# The padding that CMake would leave for another run path makes the loader search the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
add_subdirectory(runtime)
add_subdirectory(tools)
unset(CMAKE_BUILD_WITH_INSTALL_RPATH)
include(Install)
if(PTX2AMD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
