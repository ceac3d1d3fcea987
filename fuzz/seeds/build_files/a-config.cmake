# cmd: conda install --prefix=/old/env -y a
get_filename_component(PACKAGE_PREFIX_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../" ABSOLUTE)
set_and_check(a_INCLUDE_DIR "${PACKAGE_PREFIX_DIR}/include")
set(a "/old/env/bin")
