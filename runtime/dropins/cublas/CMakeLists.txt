ptx2amd_add_kernels(blas kernels/Kernels.cu ${PTX2AMD_BLAS_ARCH})

include_directories(.)
foreach(part common blas lt)
  file(GLOB ${part} CONFIGURE_DEPENDS ${part}/*.cpp)
endforeach()
add_library(ptx2amd-blas-common STATIC ${common})
target_link_libraries(ptx2amd-blas-common PUBLIC ptx2amd-kit ptx2amd-base)
add_dependencies(ptx2amd-blas-common ptx2amd-blas-ptx ptx2amd-cuda-generated)
ptx2amd_precompile(ptx2amd-blas-common std)

ptx2amd_add_drop_in(cublas.manifest SOURCES ${blas} LINK ptx2amd-blas-common ptx2amd-lapack)
ptx2amd_add_drop_in(cublasLt.manifest SOURCES ${lt} LINK ptx2amd-blas-common)
