pkg_check_modules(Check REQUIRED IMPORTED_TARGET check)

function(heddle_skip_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

# Each file of unit/ is a program, unit_NAME, and a test, unit.NAME.
add_library(unit_harness STATIC unit/harness/main.c)
target_link_libraries(unit_harness PUBLIC heddle_api PkgConfig::Check)
target_compile_definitions(unit_harness PUBLIC
  SIMULATOR_PATH="$<TARGET_FILE:ptxsim>" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
add_dependencies(unit_harness ptxsim)

file(GLOB units CONFIGURE_DEPENDS unit/*.c)

# tools/dev puts NumPy here, and TVM FFI, which has the header of DLPack 1.x. Debian's is older.
set(python_tools ${PROJECT_SOURCE_DIR}/build/venv)
file(GLOB tvm_ffi CONFIGURE_DEPENDS ${python_tools}/lib/python*/site-packages/tvm_ffi)

function(heddle_accept_dlpack result folder)
  file(STRINGS ${folder}/dlpack/dlpack.h version REGEX "define DLPACK_MAJOR_VERSION 1$")
  if(NOT version)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(dlpack dlpack/dlpack.h PATHS ${tvm_ffi}/include VALIDATOR heddle_accept_dlpack NO_CACHE)
if(dlpack)
  set_source_files_properties(unit/dlpack.c PROPERTIES COMPILE_OPTIONS "-isystem;${dlpack}")
else()
  list(FILTER units EXCLUDE REGEX /dlpack.c$)
  heddle_skip_test(unit.dlpack "there is no DLPack 1.x header")
endif()

foreach(source ${units})
  cmake_path(GET source STEM name)
  add_executable(unit_${name} ${source})
  target_link_libraries(unit_${name} PRIVATE unit_harness)
  add_test(NAME unit.${name} COMMAND unit_${name})
endforeach()

add_test(NAME unit.sides_do_not_mix
  COMMAND ${CMAKE_C_COMPILER} -fsyntax-only -DDEVICE_VALUE_IN_HOST_CODE -I. -Iinclude
          test/unit/vocabulary.c
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(unit.sides_do_not_mix PROPERTIES
  PASS_REGULAR_EXPRESSION "too many arguments to function")

# The runtime's own functions are hidden in its shared library.
target_link_libraries(unit_runtime PRIVATE heddle_runtime)

# This one also uses the driver itself, as an embedding program would.
foreach(name device heap)
  target_link_libraries(unit_${name} PRIVATE ptxsim)
  target_include_directories(unit_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tools/ptxsim)
endforeach()

target_sources(unit_scalar_code PRIVATE ${PROJECT_SOURCE_DIR}/tools/generate/execute.c)
target_sources(unit_ideal_cost PRIVATE ${PROJECT_SOURCE_DIR}/tools/generate/span.c)

# A locale whose decimal point is a comma. localedef fails, for the categories that it lacks.
execute_process(
  COMMAND localedef --force -i ${CMAKE_CURRENT_SOURCE_DIR}/unit/comma.locale ./comma
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} OUTPUT_QUIET ERROR_QUIET)
if(EXISTS ${CMAKE_CURRENT_BINARY_DIR}/comma/LC_NUMERIC)
  target_compile_definitions(unit_api PRIVATE LOCALE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
else()
  heddle_skip_test(unit.locale "localedef cannot make a locale")
endif()

if(libclc)
  target_compile_definitions(unit_scalar_code PRIVATE LIBCLC_PATH="${libclc}")
endif()

# Where lit is depends on the version of LLVM. Beside a lit.py, `lit` is a folder.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_file(HEDDLE_LIT NAMES lit.py lit REQUIRED NO_DEFAULT_PATH
  PATHS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_INSTALL_PREFIX}/build/utils/lit)
add_test(NAME lit
  COMMAND Python3::Interpreter ${HEDDLE_LIT} --succinct --verbose --show-unsupported
          -Dbuild=${PROJECT_BINARY_DIR} -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR}
          -Dllvm=${LLVM_VERSION_MAJOR} -Dsanitize=$<BOOL:${HEDDLE_SANITIZE}>
          ${CMAKE_CURRENT_SOURCE_DIR}/lit)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
