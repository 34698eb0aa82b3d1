' Calls Mill.Burn from each kind of method that the compiler makes up. Prints "ready".
Imports System, System.Collections.Generic, System.Runtime.CompilerServices, System.Threading.Tasks

Class Bin(Of T)
    Sub Pour(item As T)
        Mill.Run(Sub() Mill.Burn(item.GetHashCode()))
    End Sub

    Sub Tip(Of U)()
        Mill.Run(Sub() Mill.Burn(GetHashCode()))
    End Sub
End Class

Module Mill
    Dim sum As Long

    <MethodImpl(MethodImplOptions.NoInlining)> Sub Burn(seed As Integer)
        For i = 0 To 100000 : sum = (sum Xor i) + 1 : Next
    End Sub

    <MethodImpl(MethodImplOptions.NoInlining)> Sub Run(work As Action)
        work()
    End Sub

    Async Function GrindAsync() As Task
        Await Task.CompletedTask
        Burn(0)
        Run(Sub() Burn(1))
    End Function

    Iterator Function Sacks() As IEnumerable(Of Integer)
        Burn(0)
        Yield 1
    End Function

    Sub Sieve(n As Integer)
        Run(Sub() Burn(n))
        Run(Sub() Burn(0))
        Run(Async Sub()
                Await Task.CompletedTask
                Burn(n)
            End Sub)
    End Sub

    Sub Main()
        Dim bin = New Bin(Of String)
        For round = 0 To Integer.MaxValue
            GrindAsync().Wait()
            For Each sack In Sacks() : Next
            Sieve(1)
            bin.Pour("")
            bin.Tip(Of Integer)()
            If round = 0 Then Console.WriteLine("ready")
        Next
    End Sub
End Module
