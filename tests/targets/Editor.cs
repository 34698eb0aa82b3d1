// Does what `dotnet watch` does at an edit. `Editor FOLDER REFERENCE...` writes Live.dll with its PDB, and the change
// that Reload.cs applies to it.
using System.IO;
using System.Linq;
using System.Text;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;
using Microsoft.CodeAnalysis.Emit;

const string Loop = "for (int i = 0; i < 100000; i++) sum += i;";
const string Unchanged = $"public class Oven {{ public static long sum;\nstatic void Heat() {{ {Loop} }}\n";
const string Before = Unchanged + "public static void Step() { Heat(); } }\nclass Last { void Method() { } }";
const string After = Unchanged + $$"""


    public static void Step() { Heat(); Bake(); Tray.Turn(); {{Loop}} }
    static void Bake() { {{Loop}} }
    class Tray { static Tray kept = new(); public static void Turn() { kept ??= new(); {{Loop}} } } }
    class Last { void Method() { } }
    """;

Compilation Compile(string source) => CSharpCompilation.Create("Live",
    [CSharpSyntaxTree.ParseText(source, path: "Live.cs", encoding: Encoding.UTF8)],
    args.Skip(1).Select(path => MetadataReference.CreateFromFile(path)), new(OutputKind.DynamicallyLinkedLibrary));
ISymbol Find(Compilation compilation, string name) => compilation.GetTypeByMetadataName("Oven").GetMembers(name)[0];
FileStream Create(string name) => File.Create(Path.Combine(args[0], name));

Compilation before = Compile(Before), after = Compile(After);
using (FileStream image = Create("Live.dll"), symbols = Create("Live.pdb"))
    before.Emit(image, symbols, options: new(debugInformationFormat: DebugInformationFormat.PortablePdb));
var baseline = EmitBaseline.CreateInitialBaseline(before, ModuleMetadata.CreateFromFile(Path.Combine(args[0], "Live.dll")),
    _ => default, _ => default, true);
SemanticEdit[] edits =
[
    new(SemanticEditKind.Update, Find(before, "Step"), Find(after, "Step")),
    new(SemanticEditKind.Insert, null, Find(after, "Bake")), new(SemanticEditKind.Insert, null, Find(after, "Tray")),
];
using FileStream metadata = Create("metadata"), il = Create("il");
return after.EmitDifference(baseline, edits, symbol => symbol.Name is "Bake" or "Tray", metadata, il, Stream.Null, default).Success ? 0 : 1;
