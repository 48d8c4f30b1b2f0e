# The simulator's own tests. They reach it only through the driver API.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(PTXSIM_CHECK_LIBRARY REQUIRED IMPORTED_TARGET check)

add_library(ptxsim_harness STATIC harness.c)
target_include_directories(ptxsim_harness BEFORE PUBLIC
  ${CMAKE_CURRENT_SOURCE_DIR}/../../tools/ptxsim)
target_link_libraries(ptxsim_harness PUBLIC ptxsim PkgConfig::PTXSIM_CHECK_LIBRARY Threads::Threads m)
# An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
target_link_options(ptxsim_harness INTERFACE "LINKER:--disable-new-dtags")

foreach(name check driver instruction nvcc stats timing)
  add_executable(ptxsim_${name}_test ${name}_test.c)
  target_link_libraries(ptxsim_${name}_test PRIVATE ptxsim_harness)
  set_target_properties(ptxsim_${name}_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(NOT name STREQUAL "nvcc")
    add_test(NAME ptxsim.${name} COMMAND ptxsim_${name}_test)
  endif()
endforeach()

# Timing changes no outcome. That PATH spares a run of ptxas for each kernel.
add_test(NAME ptxsim.check-timed COMMAND ptxsim_check_test)
set_tests_properties(ptxsim.check-timed PROPERTIES ENVIRONMENT "PTXSIM_TIMING=1;PATH=/nonexistent")

add_test(NAME ptxsim.nvcc
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-nvcc.sh ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
          ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx $<TARGET_FILE:ptxsim_nvcc_test>)
set_tests_properties(ptxsim.nvcc PROPERTIES SKIP_RETURN_CODE 77)
