//! Prints a simulation's transcript when its thread panics.
//!
//! libFuzzer aborts in its panic hook, so no destructor would get to do it.

use sansmcp_core::simulation::Scenario;
use std::cell::RefCell;
use std::panic;
use std::sync::Once;

thread_local! {
    static CURRENT: RefCell<Option<Scenario>> = const { RefCell::new(None) };
}

/// Has a panic on this thread print the scenario, until this is dropped.
pub(super) struct Report(Option<Scenario>);

impl Report {
    pub(super) fn new(scenario: &Scenario) -> Self {
        static HOOKED: Once = Once::new();
        HOOKED.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                if let Ok(Some(scenario)) = CURRENT.try_with(|current| current.borrow().clone()) {
                    eprintln!("\nThe transcript of the simulation:\n{scenario}");
                }
                earlier(panic);
            }));
        });
        Self(CURRENT.replace(Some(scenario.clone())))
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}
