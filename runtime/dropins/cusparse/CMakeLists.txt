find_package(Eigen3 3.4 REQUIRED NO_MODULE)
# Eigen is slow to compile, so two files hold all its uses. cuSOLVER's sparse calls share this library.
add_library(ptx2amd-sparse-algebra STATIC Algebra.cpp Descriptors.cpp Factors.cpp Staging.cpp)
target_link_libraries(ptx2amd-sparse-algebra PRIVATE Eigen3::Eigen PUBLIC ptx2amd-kit)
target_compile_definitions(ptx2amd-sparse-algebra PRIVATE EIGEN_MPL2_ONLY EIGEN_NO_DEBUG)
add_dependencies(ptx2amd-sparse-algebra ptx2amd-cuda-generated)

ptx2amd_add_drop_in(cusparse.manifest SOURCES Conversions.cpp HipSparse.cpp Products.cpp SparseResults.cpp Systems.cpp
                    LINK ptx2amd-sparse-algebra ptx2amd-lapack)
