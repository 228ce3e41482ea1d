//! Signs of life during slow work. They go to standard error, and only if that is a terminal.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

fn styled(bar: ProgressBar, template: &str, message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is ours");
    bar.with_style(style).with_message(message).with_finish(ProgressFinish::AndClear)
}

/// Shows a spinner while the work takes its time.
pub fn while_waiting<T>(message: &'static str, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            let spinner = ProgressBar::new_spinner();
            let spinner = styled(spinner, "{spinner:.cyan} {msg} {elapsed}", message);
            let mut wait = PATIENCE;
            while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                spinner.tick();
                wait = TICK;
            }
        });
        work()
    })
}

/// A bar that is drawn between runs, by the thread that makes them, so that it disturbs no timing.
pub struct Runs {
    bar: ProgressBar,
    done: u64,
    next_drawing: Instant,
}

impl Runs {
    pub fn new(message: &'static str, total: u32) -> Runs {
        let bar = ProgressBar::new(total.into());
        let bar = styled(bar, "{msg} {bar:30.cyan} {pos}/{len}, {eta} left", message);
        Runs { bar, done: 0, next_drawing: Instant::now() + PATIENCE }
    }

    pub fn count_one(&mut self) {
        self.done += 1;
        if Instant::now() >= self.next_drawing {
            self.bar.set_position(self.done);
            self.next_drawing = Instant::now() + TICK;
        }
    }
}
