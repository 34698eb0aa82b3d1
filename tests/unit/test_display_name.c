#include "tests/unit/support.h"

#include "symbolizer/names/display_name.h"

static const char *const cases[][2] = {
    {"instance class [System.Collections]System.Collections.Generic.List`1<class Shop.Product> [Shop] "
     "Shop.Catalog::Search(string)[OptimizedTier1]",
     "Shop.Catalog.Search"},
    {"int32[] [A] B::C(int32[0...,0...])", "B.C"},
    {"void [Shop] Shop.Cache`2+Entry[System.__Canon,System.Int64]::.ctor(!1)", "Shop.Cache<,>.Entry.ctor"},
    {"void [A] B::.cctor()[QuickJitted]", "B.cctor"},
    {"void [Shop] Shop.Orders+<CheckoutAsync>d__3::MoveNext()", "Shop.Orders.CheckoutAsync"},
    {"void [A] B`1+<Items>d__3`1[System.__Canon,C+D]::System.IDisposable.Dispose()", "B<>.Items.IDisposable.Dispose"},
    {"void [Shop] Shop.Orders+<>c::<CheckoutAsync>b__3_1(int32)", "Shop.Orders.CheckoutAsync.lambda#1"},
    {"void [A] B+<>c__4`1[System.Int32]::<.ctor>b__4_0()", "B.ctor.lambda#0"},
    {"bool [Shop] Shop.Catalog+<>c__DisplayClass4_0::<Search>g__Matches|0(class P)", "Shop.Catalog.Search.Matches"},
    {"void [Shop] Program+<>c__DisplayClass0_0+<<<Main>$>b__2>d::MoveNext()", "Program.Main.lambda#2"},
    {"void [A] Program+<<Main>$>d__0::MoveNext()", "Program.Main"},
    {"void [A] Program::<<Main>$>g__Local|0_1()", "Program.Main.Local"},
    {"bool [A] B+<System-Collections-Generic-IEnumerable<KeyValuePair<K\\,V>>-GetEnumerator>d__9::MoveNext()",
     "B.IEnumerable<KeyValuePair<K,V>>.GetEnumerator"},
    {"bool [A] B+<global::I-Get>d__9::MoveNext()", "B.I.Get"},
    {"void [A] B::I<(int a,int b)>.Take(int32)[Optimized]", "B.I<(int a,int b)>.Take"},
    {"void [A] Reply::pb::Google.Protobuf.IBufferMessage.InternalWriteTo(int32)",
     "Reply.IBufferMessage.InternalWriteTo"},
    {"void [A] B::N.IHandler<N.Ask,System.Int32>.Handle()", "B.IHandler<Ask,Int32>.Handle"},
    {"void [A] B+<>c::<N.Outer<T>.IFace.Run>b__1_0()", "B.Outer<T>.IFace.Run.lambda#0"},
    {"void [A] Mill+VB$StateMachine_2_Grind_Async::MoveNext()", "Mill.Grind_Async"},
    {"void [A] Mill+_Closure$__::_Lambda$__4-1()", "Mill.lambda#4-1"},
    {"void [A] Mill+_Closure$__4-0::_Lambda$__1()", "Mill.closure#4-0.lambda#1"},
    {"void [A] Mill+<Sieve>+_Closure$__4-0+VB$StateMachine___Lambda$__2::MoveNext()", "Mill.Sieve.lambda#2"},
    {"void [A] Till+totalTask@6::MoveNext()", "Till.totalTask"},
    {"void [A] Till+totalTask@9-2::MoveNext()", "Till.totalTask#2"},
    {"void [A] Till+totalTask@6::SetStateMachine()", "Till.totalTask.SetStateMachine"},
    {"void [A] Till+price@12-1T`1[System.Int32]::Invoke(!0)", "Till.price.lambda#1"},
    {"void [A] <StartupCode$A>.$Shop.Till+clo@3::Invoke(int32)", "Shop.Till.lambda#0"},
    {"void [A] <StartupCode$A>.$Till::main@()", "Till.main"},
    {"void [A] Till::loop@20-1(int32)", "Till.loop#1"},
    {"void [A] Till::mail@home(int32)", "Till.mail@home"},
    {"void [A] Gen.<RegexGenerator_g>F0A1B2__Sku_0+Runner::Scan()", "Gen.Sku_0.Runner.Scan"},
    {"uint32 [A] <PrivateImplementationDetails>::ComputeStringHash(string)",
     "<PrivateImplementationDetails>.ComputeStringHash"},
    {"int32 [A] <>f__AnonymousType0`2[X,Y]::GetHashCode()", "<>f__AnonymousType0<,>.GetHashCode"},
    {"int32 [App] dynamicClass::IL_STUB_PInvoke(string,int32)[Optimized]", "[stub] PInvoke"},
    {"int32 [Anonymously Hosted DynamicMethods Assembly] dynamicClass::IdGetter(object)", "[dynamic] IdGetter"},
    {"int32 [A] dynamicClass::lambda_method27(C /* MT: 0x7f2a6da68488 */,int32)[Optimized]", "[dynamic] lambda_method"},
    {"int32 [A] dynamicClass::lambda_methodical()", "[dynamic] lambda_methodical"},
    {"int32 [App] P::Größe(int32)[Qu", "P.Größe"},
    {"int32 [App] P::Größe_计", "P.Größe_计…"},
    {"stub<12> AllocateTemporaryEntryPoints<PRECODE_FIXUP>", "[stub] Precode"},
    {"stub ReportStubBlock<VSD_ResolveStub>", "[stub] VirtualDispatch"},
    {"stub<3> GenerateResolveStub<GenerateResolveStub>", "[stub] VirtualDispatch"},
    {"stub Link<DelegateShuffleThunk>", "[stub] DelegateShuffleThunk"},
    {"stub ReportStubBlock<Unknown>", "[stub]"},
    {"Sample.Outer`1/Inner<long>:Work<int> (int)", "Sample.Outer<>.Inner.Work"},
    {"Sample.A/<>c:<Run>b__1_0 ()", "Sample.A.Run.lambda#0"},
    {"(wrapper runtime-invoke) object:runtime_invoke_void (object,intptr)", "[stub] runtime_invoke_void"},
    {"JS:*main /app/index.js:1:1", "JS:*main /app/index.js:1:1"},
};

static void runtime_text_becomes_what_a_developer_wrote(void **state)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(frame_name_done) struct frame_name name = {0};
        display_name_set_listed(&name, cases[i][0]);
        assert_string_equal(text_string(&name.display), cases[i][1]);
        assert_string_equal(text_string(&name.raw), cases[i][0]);
    }
}

#define BOX "System.Runtime.CompilerServices.AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1"

static const char *const types[][2] = {
    {"System.Byte[]", "System.Byte[]"},
    {"[A] Grid[,][]", "Grid[,][]"},
    {"Cache`2+Entry[System.String,N.List`1[A[]]][]", "Cache<string,N.List<A[]>>.Entry[]"},
    {"Shelf`1+Slot`1[System.Int32*[],System.IO.Stream]", "Shelf<int*[]>.Slot<Stream>"},
    {"Entry[System.Int32,A][]", "Entry<int,A>[]"},
    {"N.List`1", "N.List<>"},
    {"A+<>c", "A.{lambdas}"},
    {"A+<>c__DisplayClass4_1", "A.{closure#4_1}"},
    {"A+<Run>+<>c__DisplayClass4_1`1[B]", "A.Run<B>.{closure#1}"},
    {"A+<Run>+_Closure$__4-1", "A.Run.{closure#1}"},
    {"A+<N-I<K\\,V>-Get>d__9", "A.I<K,V>.Get.{state machine}"},
    {BOX "[System.Int32,A+<>c+<<Run>b__1_0>d]", "A.Run.lambda#0.{task}"},
    {BOX "[System.Int32,Till+total@6][]", "Till.total.{task}[]"},
    {BOX "[System.Int32,IMachine]",
     "System.Runtime.CompilerServices.AsyncTaskMethodBuilder<int>.AsyncStateMachineBox<IMachine>"},
    {"<>f__AnonymousType0`2[A,B]", "<>f__AnonymousType0<A,B>"},
    {"", "[unnamed type]"},
};

static void types_read_as_in_c_sharp(void **state)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        AUTO(frame_name_done) struct frame_name name = {0};
        display_name_set_type(&name, types[i][0]);
        assert_string_equal(text_string(&name.display), types[i][1]);
        assert_string_equal(text_string(&name.module), types[i][0][0] == '[' ? "A" : "");
    }
}

static void an_argument_does_not_take_those_behind_it(void **state)
{
    AUTO_TEXT struct text text = {0};
    AUTO(frame_name_done) struct frame_name name = {0};
    text_add(&text, "A[");
    for (unsigned i = 0; i < 16; i++)
        text_add(&text, "B[C>,");
    display_name_set_type(&name, text.bytes);
    assert_in_range(name.display.length, text.length, 2 * text.length);
}

static void a_field_is_named_with_its_class(void **state)
{
    static const char *const fields[][3] = {
        {"[A] Pool`1[System.String]", "Spare", "Pool<string>.Spare"},
        {"A", "<Instance>k__BackingField", "A.Instance"},
        {"A+<>c", "<>9__3_0", "A.{lambdas}"},
        {"A+<>O", "<0>__Run", "A.{lambdas}"},
        {"<StartupCode$A>.$Till", "prices@7", "Till.prices"},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        AUTO_TEXT struct text name = {0};
        display_name_add_field(fields[i][0], fields[i][1], &name);
        assert_string_equal(text_string(&name), fields[i][2]);
    }
}

static void any_text_gets_a_name_of_bounded_size(void **state)
{
    static const char syntax[] = "<>[]()+`\\:| _9d/,@-.*";
    uint64_t seed = 3;
    for (unsigned round = 0; round < 50000; round++) {
        AUTO_TEXT struct text text = {0};
        text_add(&text,
                 round % 2 ? cases[round / 2 % COUNT_OF(cases)][0] : types[round / 2 % (COUNT_OF(types) - 1)][0]);
        for (unsigned i = 0; i < 3; i++)
            text.bytes[random_below(&seed, text.length)] = syntax[random_below(&seed, sizeof(syntax) - 1)];
        text_truncate(&text, 1 + random_below(&seed, 2 * text.length));
        AUTO(frame_name_done) struct frame_name name = {0};
        (round % 2 ? display_name_set_listed : display_name_set_type)(&name, text.bytes);
        assert_in_range(name.display.length, 1, text.length + 200);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runtime_text_becomes_what_a_developer_wrote),
        cmocka_unit_test(types_read_as_in_c_sharp),
        cmocka_unit_test(an_argument_does_not_take_those_behind_it),
        cmocka_unit_test(a_field_is_named_with_its_class),
        cmocka_unit_test(any_text_gets_a_name_of_bounded_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
