//! Explains a timed run and a design search, as text and as a page.

mod page;
mod pareto;
mod words;

pub use page::search::{Trial, search_page};
pub use pareto::pareto_front;
