/* Turns a tree of frames into a profile's tree of functions, and names the runtime's work on the way: a frame such as
 * `[runtime] GC` goes before the first frame of that work, and stands for the runtime's frames that have no symbol. */
#pragma once

#include "userspace/profile/profile.h"

/* The nodes of `tree` have an index of `frames` + 1. `nodes` gets the profile's node for each of them. Only the frames
 * that the tree has become functions. */
int stack_namer_graft(struct profile *profile, const struct stack_tree *tree, struct frame *const *frames,
                      size_t frame_count, uint32_t *nodes);
