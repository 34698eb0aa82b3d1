// A web service with that many endpoints, /r0 and so on. Usage: Routes PORT NUMBER
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
var app = builder.Build();
for (int i = 0; i < int.Parse(args[1]); i++)
    app.MapGet($"/r{i}", async () => { await Task.Yield(); return new string('x', 2000); });
app.Run($"http://127.0.0.1:{args[0]}");
