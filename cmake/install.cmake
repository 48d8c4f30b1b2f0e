# What `cmake --install` and `cpack` deliver. Every part finds the others by a relative path, so a
# prefix can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The path that leads from one installed folder to another.
function(heddle_path_between result from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE ${result})
  return(PROPAGATE ${result})
endfunction()

# Programs and libraries

heddle_path_between(bin_to_lib ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
set_target_properties(heddle PROPERTIES EXPORT_NAME command INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(libheddle PROPERTIES EXPORT_NAME heddle INSTALL_RPATH $ORIGIN
  INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(libheddle_rt PROPERTIES EXPORT_NAME runtime)
install(TARGETS heddle libheddle libheddle_rt EXPORT heddle
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/heddle TYPE INCLUDE PATTERN abi.h EXCLUDE)

# In a folder of its own, where no program takes it for the driver by accident.
install(TARGETS ptxsim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ptxsim NAMELINK_SKIP)
install(FILES $<TARGET_FILE_DIR:ptxsim>/libcuda.so.1 DESTINATION ${CMAKE_INSTALL_LIBDIR}/ptxsim)

# libdevice is NVIDIA's to distribute, and is used where a toolkit has it.
if(libclc)
  file(REAL_PATH ${libclc} bitcode)
  install(FILES ${bitcode} DESTINATION ${CMAKE_INSTALL_LIBDIR}/heddle RENAME nvptx64--.bc)
else()
  message(WARNING "There is no libclc for this LLVM, so none will be installed with heddle")
endif()

# For other builds

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/heddle)
install(EXPORT heddle NAMESPACE heddle:: FILE heddle-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(heddle-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/heddle-config.cmake ${PROJECT_BINARY_DIR}/heddle-config-version.cmake
  DESTINATION ${package_folder})

heddle_path_between(pkgconfig_to_include
  ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_INCLUDEDIR})
foreach(name heddle heddle_rt)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# For readers

add_custom_command(OUTPUT heddle.1
  COMMAND ${CMAKE_COMMAND} -Dheddle=$<TARGET_FILE:heddle> -Dversion=${PROJECT_VERSION}
          -P ${PROJECT_SOURCE_DIR}/cmake/manual.cmake
  DEPENDS heddle cmake/manual.cmake cmake/heddle.1.in VERBATIM)
add_custom_target(manual ALL DEPENDS heddle.1)
install(FILES ${PROJECT_BINARY_DIR}/heddle.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC
  REGEX "/(build|__pycache__|.*\\.egg-info|.*\\.cases\\.json)$" EXCLUDE)
# The terms of libclc, and of LLVM where that is linked in.
install(FILES /usr/share/doc/libllvm${HEDDLE_LLVM_VERSION}/copyright TYPE DOC
  RENAME LICENSE.llvm OPTIONAL)

# Packages

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The heddle project" CACHE STRING "The maintainer that a .deb names")
set(CPACK_PACKAGE_DESCRIPTION
  "The heddle command, its compiler and runtime as C libraries, and a simulator of PTX.")
set(CPACK_PACKAGE_FILE_NAME heddle-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
