// A web service that needs no reflection, so that it runs as Native AOT. Usage: Service PORT
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Orders;

var builder = WebApplication.CreateEmptyBuilder(new WebApplicationOptions());
builder.WebHost.UseKestrelCore();
builder.Services.AddRoutingCore().AddSingleton<Stock>().AddSingleton(typeof(Tally<>)).AddScoped<Checkout>();
var app = builder.Build();
app.Use(async (context, next) => { context.Response.Headers["X-Service"] = "1"; await next(context); });
app.MapGet("/checkout/{user}", context => context.RequestServices.GetRequiredService<Checkout>().RunAsync(context));
app.Run($"http://127.0.0.1:{int.Parse(args[0])}");

namespace Orders
{
    public record Article(int Id, string Name, decimal Price);

    public class Stock
    {
        readonly List<Article> articles =
            Enumerable.Range(0, 300).Select(i => new Article(i, $"{(i % 3 == 0 ? "lamp" : "desk")}-{i}", i * 1.25m)).ToList();

        public IEnumerable<Article> Find(string query)
        {
            var pattern = new Regex($@"{Regex.Escape(query)}-\d+$");
            foreach (var article in articles)
                if (pattern.IsMatch(article.Name))
                    yield return article;
        }
    }

    public class Tally<T>
    {
        readonly Dictionary<T, long> counts = new();

        public long Add(T key)
        {
            lock (counts)
                return counts[key] = counts.GetValueOrDefault(key) + 1;
        }
    }

    public class Checkout
    {
        readonly Stock stock;
        readonly Tally<string> tally;

        public Checkout(Stock stock, Tally<string> tally) => (this.stock, this.tally) = (stock, tally);

        public async Task RunAsync(HttpContext context)
        {
            var found = stock.Find(context.Request.Query["q"]).OrderByDescending(article => article.Price).ToList();
            await Task.Yield();
            await using var writer = new Utf8JsonWriter(context.Response.Body);
            writer.WriteStartObject();
            writer.WriteNumber("number", tally.Add((string)context.Request.RouteValues["user"]));
            foreach (var article in found)
                writer.WriteNumber(article.Name, article.Price);
            writer.WriteEndObject();
        }
    }
}
