# The SPANK plugin, under Debian's slurmctld, slurmd and munge.
add_script_tests(slurm jobs prolog)
