/* The name that its author would give a method or a type. Every source of names comes through here, so a method reads
 * the same in every tier, process and runtime version. Each function fills a cleared `name`. */
#pragma once

#include "symbolizer/frame.h"

/* Kinds of stub that several sources of names know. */
#define STUB_PRECODE "Precode"
#define STUB_DISPATCH "VirtualDispatch"
#define STUB_VIRTUAL_CALL "VirtualCall"
#define STUB_CALL_COUNTING "CallCounting"
#define STUB_JUMP "Jump"

/* `type` is in the runtime's notation: Namespace.Outer`1+Inner[Arguments]. The raw name becomes
 * `[assembly] type::method`, for the caller to add to. */
void display_name_set_method(struct frame_name *name, const char *assembly, const char *type, const char *method);
/* For a DynamicMethod, or a stub that the runtime has written in IL. */
void display_name_set_dynamic(struct frame_name *name, const char *method);
/* For the type of an object, in the runtime's notation, perhaps behind `[Assembly] `. That becomes the raw name. */
void display_name_set_type(struct frame_name *name, const char *type);
/* Appends `Type.Field`, for a type as above. */
void display_name_add_field(const char *type, const char *field, struct text *out);
/* `kind` may be NULL. */
void display_name_set_stub(struct frame_name *name, const char *kind);
/* From the text of a perf map or jitdump entry, which becomes the raw name. Text of a JIT other than .NET's or Mono's
 * is shown as it is. */
void display_name_set_listed(struct frame_name *name, const char *text);
