# The command. It reaches the compiler only through the public header.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB value_sources CONFIGURE_DEPENDS values/*.c)
list(REMOVE_ITEM sources ${value_sources})
add_library(heddle_values STATIC ${value_sources})
target_link_libraries(heddle_values PUBLIC heddle_support)
add_library(heddle_command OBJECT ${sources})
target_link_libraries(heddle_command PUBLIC libheddle heddle_values)
add_executable(heddle)
target_link_libraries(heddle PRIVATE heddle_command)
add_dependencies(heddle ptxsim)

# The GPU kit calls this one's main many times in a process, so that the driver starts only once.
add_library(heddle_resident MODULE)
target_link_libraries(heddle_resident PRIVATE heddle_command)
target_link_options(heddle_resident PRIVATE "LINKER:-Bsymbolic")
