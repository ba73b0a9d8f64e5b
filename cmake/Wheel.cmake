# CPack runs this on a staged installation. The wheel holds no Python: pip unpacks it into the environment's own prefix.
set(name ptx2amd-${CPACK_PACKAGE_VERSION})
set(wheel ${CPACK_TOPLEVEL_DIRECTORY}/wheel)
set(prefix ${wheel}/${name}.data/data)
file(MAKE_DIRECTORY ${wheel}/${name}.data)
file(RENAME ${CPACK_TEMPORARY_DIRECTORY} ${prefix})

# A wheel cannot hold links, and a second copy of a library would have its own state. So a linker's name for a library
# becomes a linker script, which followLinkName reads too.
file(GLOB_RECURSE files ${prefix}/*)
foreach(file IN LISTS files)
  if(IS_SYMLINK ${file})
    file(READ_SYMLINK ${file} target)
    file(REAL_PATH ${file} real)
    file(REMOVE ${file})
    if(file MATCHES "\\.so$")
      file(WRITE ${file} "INPUT(${target})\n")
    else()
      file(COPY_FILE ${real} ${file})
    endif()
  endif()
endforeach()

file(READ ${prefix}/share/doc/ptx2amd/README.md readme)
file(WRITE ${wheel}/${name}.dist-info/METADATA "Metadata-Version: 2.1
Name: ptx2amd
Version: ${CPACK_PACKAGE_VERSION}
Summary: ${CPACK_PACKAGE_DESCRIPTION_SUMMARY}
License: Apache-2.0 WITH LLVM-exception
Description-Content-Type: text/markdown

${readme}")
file(WRITE ${wheel}/${name}.dist-info/WHEEL "Wheel-Version: 1.0
Generator: cpack
Root-Is-Purelib: false
Tag: py3-none-manylinux_2_34_x86_64
")
execute_process(COMMAND ${CPACK_PTX2AMD_PYTHON} -m wheel pack --dest-dir ${CPACK_TOPLEVEL_DIRECTORY} ${wheel}
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
file(GLOB CPACK_EXTERNAL_BUILT_PACKAGES ${CPACK_TOPLEVEL_DIRECTORY}/*.whl)
