//! Sharing out a bounded room, so that those who want little lose nothing to those who want much.

/// The most that anybody gets of `room` if each gets what it wants, up to that. `u32::MAX` if all fit.
pub fn share(wanted: &mut [u32], mut room: u32) -> u32 {
    wanted.sort_unstable();
    let claimants = u32::try_from(wanted.len()).unwrap_or(u32::MAX);
    for (wish, left) in wanted.iter().zip((1..=claimants).rev()) {
        if *wish > room / left {
            return room / left;
        }
        room -= wish;
    }
    u32::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_modest_leave_is_split_among_the_rest() {
        assert_eq!(share(&mut [500, 10, 900, 30], 240), 100);
        assert_eq!(share(&mut [500, 10], 510), u32::MAX);
        assert_eq!(share(&mut [500, 10], 509), 499);
        assert_eq!(share(&mut [], 0), u32::MAX);
    }
}
