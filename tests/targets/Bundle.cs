// Makes a single-file application with the SDK's own bundler. Usage: Bundle PARTS HOST OUTPUT VERSION COMPRESS
using System;
using System.IO;
using System.Linq;
using Microsoft.NET.HostModel.Bundle;

var options = bool.Parse(args[4]) ? BundleOptions.EnableCompression : BundleOptions.None;
var bundler = new Bundler(args[1], args[2], options, targetFrameworkVersion: Version.Parse(args[3]));
bundler.GenerateBundle(Directory.GetFiles(args[0]).Select(path => new FileSpec(path, Path.GetFileName(path))).ToList());
