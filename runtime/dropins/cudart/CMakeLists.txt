file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ptx2amd_add_drop_in(cudart.manifest SOURCES ${sources})
add_dependencies(ptx2amd-cudart ptx2amd-cuda)

foreach(version 12 13)
  add_library(ptx2amd-cudart${version}-static STATIC $<TARGET_OBJECTS:ptx2amd-cudart${version}>)
  target_link_libraries(ptx2amd-cudart${version}-static PRIVATE ptx2amd-cudart-objects ptx2amd-cudart-unsupported
                                                                ptx2amd-kit-frame ptx2amd-kit-driver)
  set_target_properties(ptx2amd-cudart${version}-static PROPERTIES OUTPUT_NAME cudart_static_${version}
                        ARCHIVE_OUTPUT_DIRECTORY ${PTX2AMD_DROP_IN_DIR} LINKER_LANGUAGE CXX)
endforeach()
set_target_properties(ptx2amd-cudart13-static PROPERTIES OUTPUT_NAME cudart_static)

# nvcc always links the device runtime. The compiler has it built in, so ours is an empty archive.
file(CONFIGURE OUTPUT ${PTX2AMD_DROP_IN_DIR}/libcudadevrt.a CONTENT "!<arch>\n" @ONLY)
