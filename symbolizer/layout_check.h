/* Tries a runtime's layout on something that is known: the way from the type System.Object to the name of its first
 * method uses nearly every field that naming needs. It takes a contract descriptor, so it is for .NET 10 and later. */
#pragma once

#include "symbolizer/loaded_assemblies.h"

/* Settles the runtime's `trust`, unless that is done or the runtime has not got far enough. `assemblies` are its. */
void layout_check_run(struct clr_runtime *runtime, struct loaded_assemblies *assemblies);
