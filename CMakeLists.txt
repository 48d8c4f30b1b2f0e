cmake_minimum_required(VERSION 3.25)
project(heddle VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "A compiler from nested data-parallel programs to PTX")

set(HEDDLE_LLVM_VERSION 22 CACHE STRING "The major version of LLVM: 22 or 19")
set(HEDDLE_LIBCLC "" CACHE FILEPATH "A libclc nvptx64--.bc to use in place of the system's")
option(HEDDLE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(HEDDLE_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(HEDDLE_FUZZ "Build test/fuzz with libFuzzer, which needs Clang" OFF)
option(HEDDLE_TESTS "Build the tests" ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
string(COMPARE EQUAL ${CMAKE_BUILD_TYPE} Release is_release)
option(HEDDLE_STATIC_LLVM "Link LLVM into libheddle, with its symbols hidden" ${is_release})

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Werror)
# The disk cache tells builds of the compiler apart by this.
add_link_options("LINKER:--build-id")
if(HEDDLE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(HEDDLE_SANITIZE)
endif()
if(HEDDLE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(HEDDLE_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(Yaml REQUIRED IMPORTED_TARGET yaml-0.1)
include(cmake/llvm.cmake)

# A folder of the compiler: every C file in it, which may use the libraries named after it.
function(heddle_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(heddle_${name} STATIC ${sources})
  target_include_directories(heddle_${name} PUBLIC . include)
  target_link_libraries(heddle_${name} PUBLIC ${ARGN})
endfunction()

heddle_add_layer(support m PkgConfig::Yaml)
heddle_add_layer(ir heddle_support)
heddle_add_layer(frontend heddle_ir)
heddle_add_layer(kernels heddle_ir)
heddle_add_layer(passes heddle_kernels)
heddle_add_layer(backend heddle_ir heddle_llvm Threads::Threads)
heddle_add_layer(runtime heddle_support Threads::Threads ${CMAKE_DL_LIBS})
heddle_add_layer(api heddle_frontend heddle_passes heddle_backend libheddle_rt)
target_compile_definitions(heddle_runtime PRIVATE HEDDLE_VERSION="${PROJECT_VERSION}")

if(HEDDLE_FUZZ)
  # Tracing comparisons helps a fuzzer through a parser, and only slows what follows.
  foreach(layer heddle_support heddle_ir heddle_kernels heddle_passes heddle_backend)
    target_compile_options(${layer} PRIVATE -fno-sanitize-coverage=trace-cmp)
  endforeach()
endif()

# A shared library that holds the whole of a layer and what that needs. cmake/NAME.map.in lists all
# that it exports.
function(heddle_add_shared_library name layer)
  set(exports ${PROJECT_BINARY_DIR}/${name}.map)
  configure_file(cmake/${name}.map.in ${exports} @ONLY)
  add_library(lib${name} SHARED $<TARGET_OBJECTS:${layer}>)
  target_include_directories(lib${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(lib${name} PRIVATE ${layer})
  target_link_options(lib${name} PRIVATE "LINKER:--version-script=${exports}"
                      "LINKER:--as-needed")
  # Clang leaves the sanitizers' functions for the program to define.
  if(NOT HEDDLE_FUZZ)
    target_link_options(lib${name} PRIVATE "LINKER:--no-undefined")
  endif()
  set_target_properties(lib${name} PROPERTIES OUTPUT_NAME ${name} VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
endfunction()

heddle_add_shared_library(heddle_rt heddle_runtime)
heddle_add_shared_library(heddle heddle_api)
target_link_libraries(libheddle PUBLIC libheddle_rt)

# A call passes through many small functions of the runtime, in many files.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  set_target_properties(heddle_runtime libheddle_rt PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  target_compile_options(heddle_runtime PRIVATE -fno-semantic-interposition)
endif()

# One LLVM cannot read a later one's bitcode, and only one libclc can be installed at a time.
if(HEDDLE_LIBCLC)
  configure_file(${HEDDLE_LIBCLC} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/heddle/nvptx64--.bc COPYONLY)
endif()
function(heddle_accept_bitcode result file)
  execute_process(COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-nm ${file}
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_file(libclc nvptx64--.bc PATHS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/heddle /usr/lib/clc
  VALIDATOR heddle_accept_bitcode NO_CACHE)

enable_testing()
file(GLOB tools CONFIGURE_DEPENDS tools/*/CMakeLists.txt)
foreach(tool ${tools})
  cmake_path(GET tool PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
include(cmake/install.cmake)
if(HEDDLE_TESTS)
  add_subdirectory(test)
endif()
