file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ptx2amd_add_drop_in(cusolver.manifest SOURCES ${sources} LINK ptx2amd-lapack ptx2amd-sparse-algebra)
