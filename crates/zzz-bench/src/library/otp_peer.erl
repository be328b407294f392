%% The library's benchmark on OTP's own supervisor. ours.rs does the same work, and prints the same figures.
-module(otp_peer).
-behaviour(supervisor).
-export([main/1, init/1, start_worker/1, worker/2]).

-spec main([string()]) -> no_return().
main([Work, Count]) ->
    %% zzz runs with no subscriber to its trace, so OTP writes no reports either.
    ok = logger:set_primary_config(level, none),
    Figures = measure(Work, list_to_integer(Count)),
    lists:foreach(fun(Figure) -> io:format("~w~n", [Figure]) end, Figures),
    halt().

-spec measure(string(), pos_integer()) -> [float()].
measure("restarts", Count) ->
    _WarmUp = restarts(100),
    %% Enough short runs to last as long as one long one.
    Runs = max(1, 10000 div Count),
    [lists:sum([restarts(Count) || _ <- lists:seq(1, Runs)]) / Runs];
measure("starts", Count) ->
    {ok, Supervisor} = supervisor:start_link(?MODULE, {simple_one_for_one, []}),
    {Before, Began} = {resident_bytes(), erlang:monotonic_time(nanosecond)},
    ok = repeat(Count, fun() -> {ok, _} = supervisor:start_child(Supervisor, [nobody]) end),
    Seconds = seconds_since(Began),
    [Count / Seconds, (resident_bytes() - Before) / Count].

%% Microseconds from ordering a crash to hearing from the replacement.
-spec restarts(pos_integer()) -> float().
restarts(Count) ->
    {ok, Supervisor} = supervisor:start_link(?MODULE, {one_for_one, [self()]}),
    First = receive {up, Worker} -> Worker end,
    Began = erlang:monotonic_time(nanosecond),
    ok = crash(First, Count),
    Seconds = seconds_since(Began),
    ok = proc_lib:stop(Supervisor),
    Seconds * 1.0e6 / Count.

-spec crash(pid(), non_neg_integer()) -> ok.
crash(_, 0) -> ok;
crash(Worker, Left) ->
    Worker ! crash,
    receive {up, Next} -> crash(Next, Left - 1) end.

-spec init({supervisor:strategy(), [pid()]}) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init({Strategy, Arguments}) ->
    Flags = #{strategy => Strategy, intensity => 1000000, period => 3600},
    {ok, {Flags, [#{id => worker, start => {?MODULE, start_worker, Arguments}}]}}.

-spec start_worker(pid() | nobody) -> {ok, pid()}.
start_worker(Listener) ->
    proc_lib:start_link(?MODULE, worker, [self(), Listener]).

-spec worker(pid(), pid() | nobody) -> no_return().
worker(Supervisor, Listener) ->
    ok = proc_lib:init_ack(Supervisor, {ok, self()}),
    _ = is_pid(Listener) andalso (Listener ! {up, self()}),
    receive crash -> exit(crashed) end.

-spec repeat(non_neg_integer(), fun(() -> term())) -> ok.
repeat(0, _) -> ok;
repeat(Left, Work) ->
    _ = Work(),
    repeat(Left - 1, Work).

-spec seconds_since(integer()) -> float().
seconds_since(Began) ->
    (erlang:monotonic_time(nanosecond) - Began) / 1.0e9.

-spec resident_bytes() -> integer().
resident_bytes() ->
    {ok, Status} = file:read_file("/proc/self/status"),
    {match, [Kilobytes]} = re:run(Status, "VmRSS:\\s*(\\d+)", [{capture, all_but_first, list}]),
    list_to_integer(Kilobytes) * 1024.
