//! Rules about the source itself. These need neither root nor the lab.

mod features;
mod imports;
