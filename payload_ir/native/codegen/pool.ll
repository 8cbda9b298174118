; The thread pool. `ts.parallel` runs `task(closure, worker, begin, end)` over all trips, and gives a failure's status.
;
; The gate holds a job's number (bits 32 and up), whether the job is open (bit 31), and how many workers are inside.
; A worker enters only an open job, so the caller never waits for one that is still waking up. A worker that finds no
; job spins for some 100 microseconds and then sleeps. A caller that finds the pool busy runs its job alone.

@ts.busy = internal global i32 0, align 64
@ts.workers = internal global i64 0
@ts.registered = internal global i1 false
@ts.gate = internal global i64 0, align 64
@ts.sleepers = internal global i32 0
@ts.task = internal global ptr null
@ts.closure = internal global ptr null
@ts.trips = internal global i64 0
@ts.threads = internal global i64 0
@ts.status = internal global i32 0
@ts.next = internal global i64 0, align 64
@ts.mutex = internal global [128 x i8] zeroinitializer, align 64
@ts.wake = internal global [128 x i8] zeroinitializer, align 64

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()

; The child of a fork has no workers.
define $linkage void @ts.after_fork() nounwind {
entry:
  store i32 0, ptr @ts.busy
  store i64 0, ptr @ts.workers
  store i64 0, ptr @ts.gate
  store i32 0, ptr @ts.sleepers
  ret void
}

; Take runs of trips until none is left. They start long, to keep neighbours together, and end short, to even out.
define internal void @ts.work(i64 %worker) nounwind {
entry:
  %task = load ptr, ptr @ts.task
  %closure = load ptr, ptr @ts.closure
  %trips = load i64, ptr @ts.trips
  %threads = load i64, ptr @ts.threads
  %shares = shl i64 %threads, 2
  %wanted = icmp ult i64 %worker, %threads
  br i1 %wanted, label %look, label %done
look:
  %begin = load atomic i64, ptr @ts.next monotonic, align 8
  %left = sub i64 %trips, %begin
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %take, label %done
take:
  %share = udiv i64 %left, %shares
  %count = call i64 @llvm.umax.i64(i64 %share, i64 1)
  %end = add i64 %begin, %count
  %swap = cmpxchg ptr @ts.next, i64 %begin, i64 %end monotonic monotonic
  %taken = extractvalue {i64, i1} %swap, 1
  br i1 %taken, label %run, label %look
run:
  %status = call i32 %task(ptr %closure, i64 %worker, i64 %begin, i64 %end)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %look, label %fail
fail:
  store atomic i32 %status, ptr @ts.status monotonic, align 4
  store atomic i64 %trips, ptr @ts.next monotonic, align 8
  br label %done
done:
  ret void
}

define internal ptr @ts.worker(ptr %argument) nounwind {
entry:
  %worker = ptrtoint ptr %argument to i64
  br label %idle
idle:
  %seen = phi i64 [-1, %entry], [%job, %found], [%job, %inside], [%seen, %woken], [%seen, %enter]
  br label %spin
spin:
  %spins = phi i32 [0, %idle], [%spins.next, %pause]
  %gate = load atomic i64, ptr @ts.gate acquire, align 8
  %job = lshr i64 %gate, 32
  %new = icmp ne i64 %job, %seen
  br i1 %new, label %found, label %pause
pause:
  call void $pause
  %spins.next = add i32 %spins, 1
  %patient = icmp ult i32 %spins, 6000
  br i1 %patient, label %spin, label %sleep
found:
  %open.bit = and i64 %gate, 2147483648
  %open = icmp ne i64 %open.bit, 0
  br i1 %open, label %enter, label %idle
enter:
  %entered = add i64 %gate, 1
  %swap = cmpxchg ptr @ts.gate, i64 %gate, i64 %entered acquire monotonic
  %admitted = extractvalue {i64, i1} %swap, 1
  br i1 %admitted, label %inside, label %idle
inside:
  call void @ts.work(i64 %worker)
  atomicrmw sub ptr @ts.gate, i64 1 release
  br label %idle
sleep:
  call i32 @pthread_mutex_lock(ptr @ts.mutex)
  atomicrmw add ptr @ts.sleepers, i32 1 seq_cst
  br label %check
check:
  %gate.now = load atomic i64, ptr @ts.gate seq_cst, align 8
  %job.now = lshr i64 %gate.now, 32
  %same = icmp eq i64 %job.now, %seen
  br i1 %same, label %wait, label %woken
wait:
  call i32 @pthread_cond_wait(ptr @ts.wake, ptr @ts.mutex)
  br label %check
woken:
  atomicrmw sub ptr @ts.sleepers, i32 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @ts.mutex)
  br label %idle
}

; Start workers until there are %wanted, or the system gives no more.
define internal void @ts.hire(i64 %wanted) nounwind noinline {
entry:
  %thread = alloca i64
  %before = load i64, ptr @ts.workers
  %first = icmp eq i64 %before, 0
  br i1 %first, label %prepare, label %start
prepare:
  call i32 @pthread_mutex_init(ptr @ts.mutex, ptr null)
  call i32 @pthread_cond_init(ptr @ts.wake, ptr null)
  %registered = load i1, ptr @ts.registered
  br i1 %registered, label %start, label %register
register:
  call i32 @pthread_atfork(ptr null, ptr null, ptr @ts.after_fork)
  store i1 true, ptr @ts.registered
  br label %start
start:
  %workers = load i64, ptr @ts.workers
  %worker = add i64 %workers, 1
  %argument = inttoptr i64 %worker to ptr
  %error = call i32 @pthread_create(ptr %thread, ptr null, ptr @ts.worker, ptr %argument)
  %running = icmp eq i32 %error, 0
  br i1 %running, label %count, label %done
count:
  %handle = load i64, ptr %thread
  call i32 @pthread_detach(i64 %handle)
  store i64 %worker, ptr @ts.workers
  %more = icmp ult i64 %worker, %wanted
  br i1 %more, label %start, label %done
done:
  ret void
}

define $linkage i32 @ts.parallel(ptr %task, ptr %closure, i64 %trips, i64 %threads) nounwind noinline {
entry:
  %several = icmp sgt i64 %trips, 1
  br i1 %several, label %claim, label %alone
claim:
  %busy = atomicrmw xchg ptr @ts.busy, i32 1 acquire
  %ours = icmp eq i32 %busy, 0
  br i1 %ours, label %staff, label %alone
alone:
  %own = call i32 %task(ptr %closure, i64 0, i64 0, i64 %trips)
  ret i32 %own
staff:
  %wanted = sub i64 %threads, 1
  %workers = load i64, ptr @ts.workers
  %short = icmp ult i64 %workers, %wanted
  br i1 %short, label %hire, label %open
hire:
  call void @ts.hire(i64 %wanted)
  br label %open
open:
  store ptr %task, ptr @ts.task
  store ptr %closure, ptr @ts.closure
  store i64 %trips, ptr @ts.trips
  store i64 %threads, ptr @ts.threads
  store i32 0, ptr @ts.status
  store i64 0, ptr @ts.next
  atomicrmw add ptr @ts.gate, i64 6442450944 seq_cst ; the next number, open
  %sleepers = load atomic i32, ptr @ts.sleepers seq_cst, align 4
  %asleep = icmp ne i32 %sleepers, 0
  br i1 %asleep, label %wake, label %work
wake:
  call i32 @pthread_mutex_lock(ptr @ts.mutex)
  call i32 @pthread_mutex_unlock(ptr @ts.mutex)
  call i32 @pthread_cond_broadcast(ptr @ts.wake)
  br label %work
work:
  call void @ts.work(i64 0)
  atomicrmw sub ptr @ts.gate, i64 2147483648 acq_rel ; closed
  br label %drain
drain:
  %spins = phi i64 [0, %work], [%spins.next, %pause], [%spins.next, %yield]
  %gate = load atomic i64, ptr @ts.gate acquire, align 8
  %inside = trunc i64 %gate to i32
  %empty = icmp eq i32 %inside, 0
  br i1 %empty, label %done, label %pause
pause:
  call void $pause
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins, 2000
  br i1 %patient, label %drain, label %yield
yield:
  call i32 @sched_yield()
  br label %drain
done:
  %status = load i32, ptr @ts.status
  store atomic i32 0, ptr @ts.busy release, align 4
  ret i32 %status
}
