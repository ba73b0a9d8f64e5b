# Builds an unchanged CUDA project for AMD GPUs, through a shadow CUDA toolkit in the build folder:
#
#   cmake -B build -DCMAKE_TOOLCHAIN_FILE=<prefix>/lib/cmake/ptx2amd/toolchain.cmake -DPTX2AMD_ARCH="gfx1200;gfx942"

cmake_policy(PUSH)
cmake_policy(VERSION 3.25)

function(_ptx2amd_make_toolkit)
  get_filename_component(prefix "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../.." ABSOLUTE)
  set(PTX2AMD_ARCH "$ENV{PTX2AMD_ARCH}" CACHE STRING "AMD targets; empty means this machine's GPUs, else the simulator's")
  set(PTX2AMD_FLAGS "" CACHE STRING "Options for ptx2amd")
  set(PTX2AMD_CUDA_ARCH "" CACHE STRING "The PTX variant to build, such as 89; empty means the best that is asked for")
  set(PTX2AMD_TOOLKIT "${CMAKE_BINARY_DIR}/ptx2amd-cuda" CACHE INTERNAL "The shadow toolkit")

  # The user's choices are kept under names of our own, because the usual ones will point into the shadow.
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER "$ENV{CUDACXX}")
  endif()
  foreach(variable CMAKE_CUDA_COMPILER CUDAToolkit_ROOT)
    cmake_path(IS_PREFIX PTX2AMD_TOOLKIT "${${variable}}" ours)
    if(NOT ours)
      set(PTX2AMD_REAL_${variable} "${${variable}}" CACHE INTERNAL "")
    endif()
  endforeach()

  string(REPLACE ";" "," arch "${PTX2AMD_ARCH}")
  string(REPLACE ";" " " flags "${PTX2AMD_FLAGS}")
  execute_process(
    COMMAND "${prefix}/bin/ptx2amd" toolkit "${PTX2AMD_TOOLKIT}" --arch "${arch}" --flags " ${flags}"
            --cuda-arch "${PTX2AMD_CUDA_ARCH}" --compiler "${PTX2AMD_REAL_CMAKE_CUDA_COMPILER}"
            --cuda "${PTX2AMD_REAL_CUDAToolkit_ROOT}"
    RESULT_VARIABLE status OUTPUT_VARIABLE summary ERROR_VARIABLE problem OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "Cannot set up ptx2amd (${status}):\n ${problem}")
  endif()
  message(STATUS "ptx2amd: ${summary}")

  # A package manager keeps the files' old times, but the folder's time changes.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${prefix}/bin/ptx2amd" "${prefix}/libexec/ptx2amd"
               "${prefix}/libexec/ptx2amd/ptx2amd-toolkit")

  # CMake finds the "native" architecture by running a program, and would take the simulator's notice for the answer.
  if(NOT DEFINED ENV{PTX2AMD_DEVICE})
    execute_process(COMMAND "${prefix}/bin/ptx2amd" devices --json OUTPUT_VARIABLE devices ERROR_QUIET)
    if(devices MATCHES gpu_problem)
      set(ENV{PTX2AMD_DEVICE} sim)
    endif()
  endif()
  set(ENV{PATH} "${PTX2AMD_TOOLKIT}/on-path:$ENV{PATH}")
  _ptx2amd_search_first("${PTX2AMD_TOOLKIT}/lib64" "${prefix}/lib/ptx2amd")
  cmake_language(DEFER CALL _ptx2amd_check_compiler)
  cmake_language(DEFER CALL _ptx2amd_launch_with_path GLOBAL)
endfunction()

# The user's linker flags start a link command, and may lead to NVIDIA's libraries, as those of an active conda
# environment do. Our folders go before them. CMake takes its first flags from LDFLAGS.
function(_ptx2amd_search_first link_folder run_folder)
  # Single quotes, because some projects put their flags into a C string.
  string(REPLACE "'" "'\\''" link_folder "${link_folder}")
  string(REPLACE "'" "'\\''" run_folder "${run_folder}")
  set(ours "-L'${link_folder}' -Wl,-rpath,'${run_folder}'")
  set(ENV{LDFLAGS} "${ours} $ENV{LDFLAGS}")
  foreach(flags CMAKE_EXE_LINKER_FLAGS CMAKE_SHARED_LINKER_FLAGS CMAKE_MODULE_LINKER_FLAGS)
    string(FIND "$CACHE{${flags}}" "${ours}" position)
    if(DEFINED CACHE{${flags}} AND NOT position EQUAL 0)
      set_property(CACHE ${flags} PROPERTY VALUE "${ours} $CACHE{${flags}}")
    endif()
  endforeach()
endfunction()

# A wrapper such as Kokkos's runs the nvcc on PATH, so every rule starts with a launcher that puts ours there. The project
# may have set launchers of its own, of which a target's hides its folder's, and that the global one.
function(_ptx2amd_launch_with_path)
  foreach(property RULE_LAUNCH_COMPILE RULE_LAUNCH_LINK)
    get_property(launcher ${ARGV} PROPERTY ${property})
    if((launcher OR ARGV0 STREQUAL GLOBAL) AND NOT launcher MATCHES "/ptx2amd-launch\"") # It may be inherited.
      set_property(${ARGV} PROPERTY ${property} "\"${PTX2AMD_TOOLKIT}/bin/ptx2amd-launch\" ${launcher}")
    endif()
  endforeach()
  if(ARGV0 STREQUAL GLOBAL)
    _ptx2amd_launch_with_path(DIRECTORY "${CMAKE_SOURCE_DIR}")
  elseif(ARGV0 STREQUAL DIRECTORY)
    get_property(targets DIRECTORY "${ARGV1}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      _ptx2amd_launch_with_path(TARGET "${target}")
    endforeach()
    get_property(folders DIRECTORY "${ARGV1}" PROPERTY SUBDIRECTORIES)
    foreach(folder IN LISTS folders)
      _ptx2amd_launch_with_path(DIRECTORY "${folder}")
    endforeach()
  endif()
endfunction()

function(_ptx2amd_check_compiler)
  cmake_path(IS_PREFIX PTX2AMD_TOOLKIT "${CMAKE_CUDA_COMPILER}" ours)
  if(NOT ours)
    message(FATAL_ERROR "The project sets CMAKE_CUDA_COMPILER to ${CMAKE_CUDA_COMPILER} after project(), which would "
                        "build for NVIDIA. Set it before project(), or on the command line.")
  endif()
endfunction()

# CMake reads this file several times in a run, and again for each try_compile.
get_property(_ptx2amd_in_try_compile GLOBAL PROPERTY IN_TRY_COMPILE)
get_property(_ptx2amd_done GLOBAL PROPERTY PTX2AMD_TOOLKIT_MADE)
if(NOT _ptx2amd_done AND NOT (_ptx2amd_in_try_compile AND PTX2AMD_TOOLKIT))
  _ptx2amd_make_toolkit()
  set_property(GLOBAL PROPERTY PTX2AMD_TOOLKIT_MADE TRUE)
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PTX2AMD_TOOLKIT)

if(EXISTS "${PTX2AMD_TOOLKIT}/bin/clang++")
  set(CMAKE_CUDA_COMPILER "${PTX2AMD_TOOLKIT}/bin/clang++")
  # CMake 4 avoids linking with a recent clang, because of a driver that we turn off. It then cannot detect "native".
  if(NOT CMAKE_TRY_COMPILE_TARGET_TYPE)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE EXECUTABLE)
  endif()
else()
  set(CMAKE_CUDA_COMPILER "${PTX2AMD_TOOLKIT}/bin/nvcc")
endif()
set(CUDAToolkit_ROOT "${PTX2AMD_TOOLKIT}")
set(CUDA_TOOLKIT_ROOT_DIR "${PTX2AMD_TOOLKIT}") # For the old FindCUDA.
set(CMAKE_CUDA_COMPILER "${CMAKE_CUDA_COMPILER}" CACHE FILEPATH "The CUDA compiler" FORCE)

if(NOT CMAKE_USER_MAKE_RULES_OVERRIDE_CUDA MATCHES "/cuda-rules.cmake$")
  set(PTX2AMD_USER_RULES "${CMAKE_USER_MAKE_RULES_OVERRIDE_CUDA}")
  set(CMAKE_USER_MAKE_RULES_OVERRIDE_CUDA "${CMAKE_CURRENT_LIST_DIR}/cuda-rules.cmake")
endif()

file(STRINGS "${PTX2AMD_TOOLKIT}/ptx2amd-toolkit.txt" _ptx2amd_settings REGEX "^(stamp|rpath)=" ENCODING UTF-8)
list(GET _ptx2amd_settings 0 _ptx2amd_stamp)
list(GET _ptx2amd_settings 1 _ptx2amd_rpath)

# The stamp makes the build tool see a change of settings, or of ptx2amd itself. Under Make a changed flag would also
# rebuild the target's C++ files, so there it is a header.
if(CMAKE_GENERATOR MATCHES Make)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:SHELL:-include \"${PTX2AMD_TOOLKIT}/ptx2amd-stamp.h\">")
else()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--ptx2amd-${_ptx2amd_stamp}>")
endif()

# A DT_RPATH, because a CUDA user's LD_LIBRARY_PATH often leads to NVIDIA's libraries and would win over a DT_RUNPATH.
add_link_options("$<HOST_LINK:LINKER:--disable-new-dtags>" "$<HOST_LINK:LINKER:-${_ptx2amd_rpath}>")
add_link_options("$<HOST_LINK:-L${PTX2AMD_TOOLKIT}/lib64>") # Also for a project that replaces the linker flags.

set(ptx2amd_DIR "${CMAKE_CURRENT_LIST_DIR}" CACHE PATH "The folder of ptx2amd-config.cmake")
cmake_policy(POP)
