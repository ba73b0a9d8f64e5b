# BLAS and LAPACK, in a module of our own that binds only to itself. So it cannot clash with a program's, and it needs
# no Fortran runtime.
foreach(name lapack blas)
  find_library(PTX2AMD_${name}_ARCHIVE lib${name}.a PATH_SUFFIXES ${name} REQUIRED)
  list(APPEND archives ${PTX2AMD_${name}_ARCHIVE})
endforeach()
add_library(ptx2amd-lapack-module MODULE Module.c)
set_target_properties(ptx2amd-lapack-module PROPERTIES PREFIX "" OUTPUT_NAME lapack
                      LIBRARY_OUTPUT_DIRECTORY ${PTX2AMD_DROP_IN_DIR}/host)
target_link_libraries(ptx2amd-lapack-module PRIVATE ${archives} m)
target_link_options(ptx2amd-lapack-module PRIVATE LINKER:-Bsymbolic LINKER:-z,defs)

# The linker takes these from the archives, for each type that has them.
set(routines axpy copy dotc dotu gbmv gemm gemv ger gerc geru hbmv hemm hemv her her2 her2k herk hpmv hpr hpr2 rot rotg
             rotm rotmg sbmv scal spmv spr spr2 swap symm symv syr syr2 syr2k syrk tbmv tbsv tpmv tpsv trmm trmv trsm
             trsv srot drot sscal dscal casum zasum cnrm2 znrm2
             gebrd geev gels geqrf gesvd getrf getri getrs gtsv heevd hegvd hetrd laswp lauum orgbr orgqr orgtr ormqr
             ormtr potrf potri potrs syevd sygvd sytrd sytrf sytri sytrs tpttr trtri trttp ungbr ungqr ungtr unmqr
             unmtr)
foreach(type s d c z)
  list(TRANSFORM routines REPLACE "(.+)" "LINKER:--undefined=${type}\\1_" OUTPUT_VARIABLE wanted)
  target_link_options(ptx2amd-lapack-module PRIVATE ${wanted})
endforeach()

add_library(ptx2amd-lapack STATIC Dense.cpp Fortran.cpp Lu.cpp)
target_link_libraries(ptx2amd-lapack PUBLIC ptx2amd-kit)
add_dependencies(ptx2amd-lapack ptx2amd-lapack-module ptx2amd-cuda-generated)
ptx2amd_precompile(ptx2amd-lapack std)
