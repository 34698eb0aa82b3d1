// `Reload FOLDER` loads what Editor.cs has written there, applies the change, prints "ready" and runs the changed code.
using System;
using System.IO;
using System.Reflection;
using System.Reflection.Metadata;

var assembly = Assembly.LoadFrom($"{args[0]}/Live.dll");
var step = assembly.GetType("Oven").GetMethod("Step").CreateDelegate<Action>();
step();
MetadataUpdater.ApplyUpdate(assembly, File.ReadAllBytes($"{args[0]}/metadata"), File.ReadAllBytes($"{args[0]}/il"), default);
step();
Console.WriteLine("ready");
for (;;) step();
