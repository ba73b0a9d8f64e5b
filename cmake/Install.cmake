# Installation and packages. Programs find each other by relative paths, so the layout is fixed and the prefix can move.

# Files that need no building go into the build tree too, which has the shape of a prefix.
function(ptx2amd_stage destination)
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    configure_file(${file} ${PROJECT_BINARY_DIR}/${destination}/${name} COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION ${destination})
endfunction()

set(package ${PROJECT_SOURCE_DIR}/cmake/package)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(package/ptx2amd-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(${package}/ptx2amd.pc.in package/ptx2amd.pc @ONLY)
ptx2amd_stage(lib/cmake/ptx2amd ${package}/toolchain.cmake ${package}/ptx2amd-config.cmake ${package}/embed.cmake
              ${package}/cuda-rules.cmake ${PROJECT_BINARY_DIR}/package/ptx2amd-config-version.cmake)
ptx2amd_stage(lib/pkgconfig ${PROJECT_BINARY_DIR}/package/ptx2amd.pc)
ptx2amd_stage(include/ptx2amd ${PROJECT_SOURCE_DIR}/include/ptx2amd/runtime.h)
file(GLOB cases CONFIGURE_DEPENDS test/cases/*.ptx test/cases/*.json test/selftest/cases/*)
ptx2amd_stage(share/ptx2amd/selftest ${cases})
install(FILES ${package}/ptx2amd.bash DESTINATION share/bash-completion/completions RENAME ptx2amd)
install(FILES ${package}/_ptx2amd DESTINATION share/zsh/vendor-completions)
install(FILES LICENSE DESTINATION share/doc/ptx2amd RENAME copyright)
# These are compiled into our programs and libraries, so their notices go along.
foreach(package libblas-dev libboost-dev libcli11-dev libeigen3-dev libkissfft-dev liblapack-dev liblz4-dev
                libmimalloc-dev libzstd-dev llvm-22-dev nettle-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/ptx2amd/third-party RENAME ${package} OPTIONAL)
endforeach()
install(FILES README.md CHANGELOG.md DESTINATION share/doc/ptx2amd OPTIONAL)
install(DIRECTORY docs examples DESTINATION share/doc/ptx2amd USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

set(man_page ${PROJECT_BINARY_DIR}/share/man/man1/ptx2amd.1)
add_custom_command(OUTPUT ${man_page} DEPENDS ptx2amd ${package}/ptx2amd.1.in cmake/ManPage.cmake
                   COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:ptx2amd> -DVERSION=${PROJECT_VERSION}
                           -DTEMPLATE=${package}/ptx2amd.1.in -DOUTPUT=${man_page}
                           -P ${PROJECT_SOURCE_DIR}/cmake/ManPage.cmake VERBATIM)
add_custom_target(man-page ALL DEPENDS ${man_page})
install(FILES ${man_page} DESTINATION share/man/man1)

install(TARGETS ptx2amd DESTINATION bin)
install(TARGETS ptx2amd-runtime ptx2amd-sim DESTINATION lib)
# Each drop-in installs itself. These are the links to them, the static libraries, and their kernels.
install(DIRECTORY ${PTX2AMD_DROP_IN_DIR} DESTINATION lib FILES_MATCHING PATTERN *.so PATTERN *.a
        PATTERN *.ptx PATTERN *.co)
install(TARGETS ptx2amd-toolkit DESTINATION libexec/ptx2amd)
install(FILES ${PROJECT_BINARY_DIR}/libexec/ptx2amd/ptxas DESTINATION libexec/ptx2amd)

set(CPACK_GENERATOR DEB RPM TGZ External)
set(CPACK_PACKAGE_CHECKSUM SHA256)
set(CPACK_PACKAGE_CONTACT "The ptx2amd authors")
set(CPACK_PACKAGE_VENDOR ptx2amd)
set(CPACK_PACKAGE_DESCRIPTION "It comes with a launch runtime, drop-in CUDA libraries, a simulator and a CMake\ntoolchain file.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME ptx2amd-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libamdhip64-7 | libamdhip64-6 | libamdhip64-5, libamd-comgr2, clang-22, cmake")
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE "Apache-2.0 WITH LLVM-exception")
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_COMPRESSION_TYPE gzip)
# The drop-ins must not pass for NVIDIA's libraries with other packages. rpm's own stripping cannot read code objects.
set(CPACK_RPM_PACKAGE_AUTOPROV OFF)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __requires_exclude ^lib(ptx2amd|mimalloc|cu)
%define __requires_exclude_from /share/
%define __os_install_post %{nil}
%define _build_id_links none")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/cmake /usr/lib/pkgconfig /usr/libexec /usr/share/man
    /usr/share/man/man1 /usr/share/bash-completion /usr/share/bash-completion/completions /usr/share/zsh)
set(CPACK_EXTERNAL_ENABLE_STAGING ON)
set(CPACK_EXTERNAL_PACKAGE_SCRIPT ${PROJECT_SOURCE_DIR}/cmake/Wheel.cmake)
set(CPACK_PTX2AMD_PYTHON ${PTX2AMD_PYTHON})
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
