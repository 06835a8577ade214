# The SPANK plugin, under Debian's slurmctld, slurmd and munge.
add_script_tests(slurm jobs prolog)

add_labelled_test(guest.slurm_under_systemd LABELS guest
                  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/under-systemd ${CMAKE_BINARY_DIR})
