//! Judges the replicas of one workload on this node together. Each may leak too little ever to count alone.

use std::{collections::BTreeMap, sync::Arc};

use super::{few::FEWEST, place::Place, surplus::Surplus};
use crate::{
    growth::{self, Ages, Floor, Growth, HORIZON, Stretch, Windows},
    observation::Owner,
    ranking::dominates,
    selectors::pod_names::guess_workload,
};

/// All the pods of a workload start at about one time, and may each strand a few while they warm up.
const SHORTEST: Windows = 2.0;

/// What the replicas of one program share: namespace, workload, container, process, and where the sockets lead.
type Kin = ([String; 4], Place);

/// What one replica has stranded at one place.
#[derive(Debug)]
struct Replica {
    owner: Arc<Owner>,
    stranded: Ages,
    floor: Floor,
    patience: Windows,
}

/// Owners are judged one after the other, so the verdict on a workload reaches its replicas one census later.
#[derive(Debug, Default)]
pub struct Replicas {
    seen: BTreeMap<Kin, Vec<Replica>>,
    leaking: BTreeMap<(Arc<Owner>, Place), Growth>,
}

impl Replica {
    fn gain(&self, part: &Stretch) -> u32 {
        self.stranded.within(part).min(self.floor.risen(part))
    }

    /// A pod that was added by a scale-out gains in one half of a stretch. A pod that leaks gains in both.
    fn keeps_gaining(&self, stretch: &Stretch) -> bool {
        let middle = f32::midpoint(stretch.start, stretch.end);
        self.gain(stretch) >= FEWEST
            && self.gain(&(stretch.start..middle)).min(self.gain(&(middle..stretch.end))) > 0
    }
}

impl Replicas {
    /// Notes one outbound population at this census.
    pub fn add(&mut self, owner: &Arc<Owner>, surplus: &Surplus, node: &str) {
        // If clients explain most of its stranded sockets, as in a proxy, the few others are only noise.
        let gain = surplus.gain(&(surplus.patience..HORIZON));
        if owner.pod.is_empty() || gain < FEWEST || gain < surplus.stranded.total() / 2 {
            return;
        }
        let names = [&owner.namespace, guess_workload(&owner.pod, node), &owner.container, &owner.process];
        self.seen.entry((names.map(String::from), surplus.population.place.clone())).or_default().push(
            Replica {
                owner: owner.clone(),
                stranded: surplus.stranded.clone(),
                floor: surplus.population.history.floor.clone(),
                patience: surplus.patience,
            },
        );
    }

    /// Judges all that were added since the last call.
    pub fn judge(&mut self) {
        self.leaking.clear();
        for ((_, place), replicas) in
            std::mem::take(&mut self.seen).into_iter().filter(|(_, it)| it.len() > 1)
        {
            let patience = replicas.iter().map(|it| it.patience).fold(0.0, f32::max);
            let oldest = replicas.iter().map(|it| it.stranded.oldest()).fold(0.0, f32::max);
            let found = growth::find(patience, oldest, |part| replicas.iter().map(|it| it.gain(part)).sum());
            let leakers = |stretch: &Stretch| {
                replicas.iter().filter(|it| it.keeps_gaining(stretch)).collect::<Vec<_>>()
            };
            let is_theirs = |Growth { stretch, gain }: &Growth| {
                dominates(leakers(stretch).iter().map(|it| it.gain(stretch)).sum(), *gain)
            };
            let Some(Growth { stretch, .. }) = found.filter(|it| it.span() >= SHORTEST).find(is_theirs)
            else {
                continue;
            };
            for replica in leakers(&stretch) {
                let growth = Growth { stretch: stretch.clone(), gain: replica.gain(&stretch) };
                self.leaking.insert((replica.owner.clone(), place.clone()), growth);
            }
        }
    }

    /// A replica's own part in its workload's leak at one place.
    pub fn part(&self, owner: &Arc<Owner>, place: &Place) -> Option<Growth> {
        self.leaking.get(&(owner.clone(), place.clone())).cloned()
    }
}
