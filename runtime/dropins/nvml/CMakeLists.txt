ptx2amd_add_drop_in(nvml.manifest SOURCES Devices.cpp Queries.cpp LINK ptx2amd-kit ptx2amd-jit ptx2amd-runtime)

add_executable(ptx2amd-survey Survey.cpp)
target_link_libraries(ptx2amd-survey PRIVATE ptx2amd-runtime ptx2amd-self-contained)
set_target_properties(ptx2amd-survey PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/ptx2amd
                                                INSTALL_RPATH "$ORIGIN/../../lib")
add_dependencies(ptx2amd-nvidia-ml1 ptx2amd-survey)
install(TARGETS ptx2amd-survey DESTINATION libexec/ptx2amd)
