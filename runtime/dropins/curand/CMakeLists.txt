ptx2amd_add_kernels(rng kernels/Kernels.cu ${PTX2AMD_BLAS_ARCH})

find_package(Boost CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ptx2amd_add_drop_in(curand.manifest SOURCES ${sources} LINK ptx2amd-kit Boost::headers)
add_dependencies(ptx2amd-curand ptx2amd-rng-ptx)

# MTGP32's parameter sets took Saito and Matsumoto a long search. Only cuRAND's public headers carry the same ones.
find_file(PTX2AMD_MTGP32_PARAMETERS curand_mtgp32dc_p_11213.h HINTS ENV CUDAToolkit_ROOT ENV CUDA_PATH ENV CUDA_HOME
          PATHS /usr/local/cuda PATH_SUFFIXES include targets/x86_64-linux/include)
if(PTX2AMD_MTGP32_PARAMETERS)
  set_property(SOURCE TwisterSeeds.cpp APPEND
               PROPERTY COMPILE_DEFINITIONS PTX2AMD_MTGP32_PARAMETERS="${PTX2AMD_MTGP32_PARAMETERS}")
  # Their BSD licence asks that its notice go along.
  file(READ ${PTX2AMD_MTGP32_PARAMETERS} header LIMIT 8192)
  string(REGEX MATCH "Copyright \\(c\\) 2009, 2010 Mutsuo Saito.*SUCH DAMAGE\\." notice "${header}")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/mtgp32 "${notice}\n")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mtgp32 DESTINATION share/doc/ptx2amd/third-party)
endif()
