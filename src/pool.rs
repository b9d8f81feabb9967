//! The one place that decides between serial and parallel work.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result, ensure};

const MAX_THREADS: usize = 1024;

/// Set through threadpoolctl; 0 when it is not.
pub static THREAD_LIMIT: AtomicUsize = AtomicUsize::new(0);

struct Process {
    id: u32,
    cores: OnceLock<usize>,
    pool: Mutex<Option<ThreadPool>>,
}

/// A forked child inherits its parent's pool without the threads, and perhaps with the lock held.
/// So the state is found by process id before any lock is taken, and the parent's is left alone.
fn process() -> &'static Process {
    static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());
    let id = std::process::id();
    // SAFETY: `CURRENT` is null or points to a leaked box, which is never freed.
    match unsafe { CURRENT.load(Ordering::Acquire).as_ref() } {
        Some(known) if known.id == id => known,
        _ => {
            let new = &*Box::leak(Box::new(Process { id, cores: OnceLock::new(), pool: Mutex::new(None) }));
            CURRENT.store(std::ptr::from_ref(new).cast_mut(), Ordering::Release);
            new
        }
    }
}

/// The threads for `n_jobs`, which has joblib's meaning. `None` is all that the process may use.
pub fn thread_count(n_jobs: Option<i64>) -> Result<usize> {
    ensure!(n_jobs != Some(0), "n_jobs=0 has no meaning; use None, a count, or -1 for all cores");
    // Affinity and the container's quota. Reading them costs more than a small call, so it is done once.
    let cores = *process().cores.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
    let count = match (n_jobs, THREAD_LIMIT.load(Ordering::Relaxed)) {
        (Some(count @ 1..), _) => count as usize,
        (Some(back), _) => (cores + 1).saturating_sub(back.unsigned_abs() as usize),
        (None, 0) => OMP_NUM_THREADS.unwrap_or(cores).min(cores),
        (None, limit) => limit.min(cores),
    };
    Ok(count.clamp(1, MAX_THREADS))
}

/// Read once, when the library is loaded, as OpenMP reads it: Dask sets it in the client for its workers' sake.
pub static OMP_NUM_THREADS: LazyLock<Option<usize>> = LazyLock::new(|| {
    std::env::var("OMP_NUM_THREADS").ok()?.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
});

/// How a job may run.
#[derive(Clone, Copy)]
pub struct Workers<'a> {
    pub threads: usize,
    /// Asked on the calling thread before each of its tasks, once the others are at work. True stops the job.
    pub interrupted: &'a dyn Fn() -> bool,
}

impl Workers<'_> {
    pub const SERIAL: Workers<'static> = Workers { threads: 1, interrupted: &|| false };

    /// The results of `run`, in order.
    pub fn map<Task: Send, T: Send>(
        &self,
        tasks: impl Iterator<Item = Task>,
        work: impl Fn(Task) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut slots: Vec<_> = tasks.map(|task| (Some(task), None)).collect();
        let step = slots.len().div_ceil(32 * self.threads).max(1);
        self.run(slots.chunks_mut(step), |(): &mut (), slots| {
            slots
                .iter_mut()
                .try_for_each(|(task, result)| task.take().map(&work).transpose().map(|done| *result = done))
        })?;
        Ok(slots.into_iter().filter_map(|(_, result)| result).collect())
    }

    /// Runs every task, giving each thread one `State`. The error is that of the earliest task that fails.
    pub fn run<Task, State: Default>(
        &self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        work: impl Fn(&mut State, Task) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut state = State::default();
        if tasks.len() <= 1 {
            return tasks.into_iter().try_for_each(|task| work(&mut state, task));
        }
        let helpers = self.threads.min(tasks.len()) - 1;
        let queue = Mutex::new(tasks.enumerate());
        let failures = Mutex::new(Vec::new());
        let stopped = AtomicBool::new(false);
        let fail = |index: usize, error: Error| {
            stopped.store(true, Ordering::Relaxed);
            failures.lock().unwrap_or_else(PoisonError::into_inner).push((index, error));
        };
        let step = |state: &mut State| {
            let next = queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            let Some((index, task)) = next else { return false };
            work(state, task).unwrap_or_else(|error| fail(index + 1, error));
            !stopped.load(Ordering::Relaxed)
        };
        let mut own_step = || {
            if (self.interrupted)() {
                fail(0, Error::Interrupted);
                return false;
            }
            step(&mut state)
        };
        // While another caller has the pool, this one works alone: it neither waits nor adds threads.
        loop {
            if helpers > 0
                && let Ok(mut slot) = process().pool.try_lock()
                && let Some(pool) = grown(&mut slot, helpers)
            {
                pool.in_place_scope(|scope| {
                    for _ in 0..helpers {
                        scope.spawn(|_| {
                            let mut state = State::default();
                            while step(&mut state) {}
                        });
                    }
                    while own_step() {}
                });
                break;
            }
            if !own_step() {
                break;
            }
        }
        let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
        failures.into_iter().min_by_key(|(index, _)| *index).map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// The pool, with at least `threads` threads; `None` when the system will not start them.
fn grown(slot: &mut Option<ThreadPool>, threads: usize) -> Option<&ThreadPool> {
    if slot.as_ref().is_none_or(|pool| pool.current_num_threads() < threads) {
        *slot = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|n| format!("fastvote-{n}"))
            .build()
            .ok();
    }
    slot.as_ref()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_earliest_failure_is_reported() {
        let workers = Workers { threads: 4, ..Workers::SERIAL };
        let result = workers.run(0..1000, |(): &mut (), task: usize| {
            if task == 7 {
                std::thread::sleep(Duration::from_millis(20));
            }
            if task >= 7 { Err(Error::Memory(task)) } else { Ok(()) }
        });
        assert_eq!(result, Err(Error::Memory(7)));
    }

    #[test]
    fn an_interrupt_stops_the_job() {
        let workers = Workers { threads: 2, interrupted: &|| true };
        let result = workers.run(0..10_000, |(): &mut (), _| {
            std::thread::sleep(Duration::from_millis(5));
            Ok(())
        });
        assert_eq!(result, Err(Error::Interrupted));
    }
}
