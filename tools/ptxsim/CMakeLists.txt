# ptxsim: a stand-in for the CUDA driver that executes PTX. See docs/using/simulator.md.
find_package(Threads REQUIRED)

add_library(ptxsim SHARED
  base.c
  check/order.c check/race.c check/taint.c
  compute/compare.c compute/convert.c compute/floating.c compute/format.c compute/integer.c
  compute/move.c
  driver/context.c driver/device.c driver/estimate.c driver/module.c driver/stream.c
  driver/transfer.c
  machine/access.c machine/atomic.c machine/barrier.c machine/block.c machine/collective.c
  machine/fault.c machine/journal.c machine/launch.c machine/memory.c machine/path.c
  machine/profile.c machine/special.c machine/stats.c machine/traffic.c machine/warp.c machine/watchdog.c
  ptx/declaration.c ptx/flow.c ptx/lexer.c ptx/link.c ptx/mnemonic.c ptx/module.c ptx/slots.c
  ptx/statement.c ptx/symbols.c
  timing/accesses.c timing/arrange.c timing/hierarchy.c timing/limit.c timing/pipeline.c timing/price.c
  timing/registers.c timing/sampling.c timing/schedule.c timing/timeline.c)

# BEFORE, so that these headers win over any of the compiler's that share a name.
target_include_directories(ptxsim BEFORE PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ptxsim PRIVATE Threads::Threads m)

# Every execution test runs on the simulator, so it is optimised in a debug build too. A PTX mul
# and add must round twice, whatever the host could fuse.
target_compile_options(ptxsim PRIVATE -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)

# nodelete keeps the device and its counters alive across a dlclose.
target_link_options(ptxsim PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete"
  "LINKER:-Bsymbolic")

set_target_properties(ptxsim PROPERTIES
  SOVERSION 1
  C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/ptxsim
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The driver's name is only a link to it. Were that its soname, then once it was loaded the dynamic
# linker would hand it to everything in the process that asks for the real driver.
add_custom_command(TARGET ptxsim POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:ptxsim>
          $<TARGET_FILE_DIR:ptxsim>/libcuda.so.1)
