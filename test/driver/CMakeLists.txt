add_library(driver_stand_in SHARED stand_in.c)
target_include_directories(driver_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(driver_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(driver_beside beside.c)
target_link_libraries(driver_beside PRIVATE unit_harness)
target_compile_definitions(driver_beside PRIVATE STAND_IN_PATH="$<TARGET_FILE:driver_stand_in>")
add_dependencies(driver_beside driver_stand_in)
add_test(NAME driver.beside COMMAND driver_beside)

# Holds the runtime's declarations of the CUDA driver API against the toolkit's.
find_path(HEDDLE_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(HEDDLE_CUDA_INCLUDE)
  add_executable(driver_table table.c)
  target_include_directories(driver_table SYSTEM PRIVATE ${HEDDLE_CUDA_INCLUDE})
  target_link_libraries(driver_table PRIVATE unit_harness)
  add_test(NAME driver.table COMMAND driver_table)
else()
  heddle_skip_test(driver.table "there is no cuda.h")
endif()
