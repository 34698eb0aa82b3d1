// Calls Till.burn from each kind of method that the compiler makes up. Prints "ready".
module Till

open System.Runtime.CompilerServices
open System.Threading.Tasks

let mutable sum = 0L

[<MethodImpl(MethodImplOptions.NoInlining)>]
let burn (seed: int) =
    for i in 0 .. 100000 do
        sum <- (sum ^^^ int64 i) + int64 seed

[<MethodImpl(MethodImplOptions.NoInlining)>]
let run (work: int -> unit) = work 1

let totalTask () =
    task {
        do! Task.CompletedTask
        burn 0
    }

let receipts () =
    seq {
        burn 0
        yield 1
    }

[<MethodImpl(MethodImplOptions.NoInlining)>]
let discount rate =
    run (fun price -> burn (price * rate))
    run (fun price -> burn (price + rate))

[<MethodImpl(MethodImplOptions.NoInlining)>]
let count coins =
    let rec loop left =
        if left > 0 then
            burn left
            loop (left - 1)
    loop coins

type Drawer() =
    interface System.IDisposable with
        member _.Dispose() = burn 0

[<EntryPoint>]
let main _ =
    for round in 0 .. System.Int32.MaxValue - 1 do
        totalTask().Wait()
        receipts () |> Seq.length |> ignore
        discount round
        count 1
        (new Drawer() :> System.IDisposable).Dispose()
        if round = 0 then System.Console.WriteLine "ready"
    0
