/* The commands. `argv[0]` is the command's name, and the result is the exit status. */
#pragma once

int command_profile(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_heap(int argc, char **argv);
int command_report(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_ps(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_daemon(int argc, char **argv);
int command_query(int argc, char **argv);
