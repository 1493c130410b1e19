//! Threads, the paused runtime that each run gets, and the panics of its tasks.

use std::{
    cell::Cell,
    num::NonZero,
    panic::{self, AssertUnwindSafe},
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::Duration,
};

/// Real time. Virtual time stands still while a task spins, so no deadline inside a run would pass.
const PATIENCE: Duration = Duration::from_secs(600);

thread_local! {
    static FIRST_PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// Tokio swallows the panic of a task, so they are caught here.
pub(crate) fn prepare() -> Result<(), String> {
    if !cfg!(feature = "sim") {
        return Err("this build cannot pause the clock: run `cargo xtask sim`".to_owned());
    }
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        FIRST_PANIC.set(FIRST_PANIC.take().or_else(|| Some(info.to_string())));
        print(info);
    }));
    Ok(())
}

/// Runs `future` in virtual time. Fails with the first panic of any of its tasks.
pub(crate) fn simulate<T>(future: impl Future<Output = T>) -> Result<T, String> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    #[cfg(feature = "sim")]
    builder.start_paused(true);
    let runtime = builder.enable_time().build().map_err(|error| error.to_string())?;
    let output = panic::catch_unwind(AssertUnwindSafe(move || runtime.block_on(future)));
    match (output, FIRST_PANIC.take()) {
        (Ok(output), None) => Ok(output),
        (_, panic) => Err(panic.unwrap_or_default()),
    }
}

/// Moves the clock on while no task runs.
pub(crate) async fn skip(_time: Duration) {
    #[cfg(feature = "sim")]
    tokio::time::advance(_time).await;
}

/// Works through `inputs` on all cores, until `take` says false to an output. They come in any order.
pub(crate) fn in_parallel<I: Clone + Send + std::fmt::Debug, O: Send>(
    inputs: impl Iterator<Item = I> + Send,
    work: impl Fn(I) -> O + Sync,
    mut take: impl FnMut(I, O) -> bool,
) {
    let inputs = Mutex::new(Some(inputs));
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let under_way = Mutex::new(vec![None; cores]);
    let (sender, outputs) = channel();
    thread::scope(|scope| {
        for (core, sender) in vec![sender; cores].into_iter().enumerate() {
            let (inputs, under_way, work) = (&inputs, &under_way, &work);
            let next = move || lock(inputs).as_mut()?.next();
            scope.spawn(move || {
                while let Some(input) = next() {
                    lock(under_way)[core] = Some(input.clone());
                    let _ = sender.send((input.clone(), work(input)));
                }
                lock(under_way)[core] = None;
            });
        }
        loop {
            match outputs.recv_timeout(PATIENCE) {
                Ok((input, output)) => {
                    if !take(input, output) {
                        *lock(&inputs) = None;
                    }
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    let stuck: Vec<_> = lock(&under_way).iter().flatten().cloned().collect();
                    eprintln!("error: a task spins without waiting in {stuck:?}");
                    std::process::exit(1);
                }
            }
        }
    });
}

/// Ignores poison, so that one panic does not bury itself under others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
