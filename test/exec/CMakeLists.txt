ptx2amd_add_pytests(ARCHS ${PTX2AMD_TEST_ARCHS})

# With every pass verified, these sweeps come near the usual limit.
foreach(arch IN LISTS PTX2AMD_TEST_ARCHS PTX2AMD_SWEEP_ARCHS)
  set_tests_properties(exec/warp_programs/${arch} exec/random_programs/${arch} PROPERTIES TIMEOUT 7200)
endforeach()

# The targets that only `ctest -C all` runs, on the tests where their code differs most.
set(files barriers control matrix_loops services special_registers warp_operations)
list(TRANSFORM files REPLACE "(.+)" "${CMAKE_CURRENT_SOURCE_DIR}/test_\\1.py")
foreach(arch gfx906 gfx908 gfx1010 gfx9-generic gfx9-4-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic)
  add_test(NAME exec/other-targets/${arch} CONFIGURATIONS all COMMAND ${PTX2AMD_PYTHON} -m pytest -q ${files})
  set(environment PTX2AMD_BUILD_DIR=${PROJECT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=1 PTX2AMD_DEVICE=sim:${arch})
  set_tests_properties(exec/other-targets/${arch} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 1800)
endforeach()
