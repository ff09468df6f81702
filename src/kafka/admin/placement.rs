//! Skews the placement of replicas.

use fastrand::Rng;

/// Beyond it the outcome is certain, and within it sums stay finite.
const MAX_LOG_ODDS: f64 = 700.0;

/// Draws `replicas` of the brokers without replacement. Of n + 1 brokers, number k from 0 weighs as
/// much as the chance of k successes in n trials. A `probability` of 0 or 1 gives one broker all the
/// weight, and its neighbours follow it in order.
pub(super) fn draw(brokers: &[i32], replicas: usize, probability: f64, rng: &mut Rng) -> Vec<i32> {
    // In logarithms, as the weights of some hundred brokers would underflow.
    let log_odds = (probability / (1.0 - probability)).ln().clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS);
    let mut log_weight = 0.0;
    // Ranking by log weight plus Gumbel noise is the same as drawing one after another.
    let mut ranked = Vec::from_iter(brokers.iter().enumerate().map(|(k, broker)| {
        if k > 0 {
            log_weight += log_odds + ((brokers.len() - k) as f64 / k as f64).ln();
        }
        (log_weight - (-rng.f64().ln()).ln(), *broker)
    }));
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
    ranked.into_iter().take(replicas).map(|(_, broker)| broker).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_are_drawn_by_binomial_weights_without_replacement() {
        const DRAWS: usize = 40_000;
        let (mut rng, mut shares) = (Rng::with_seed(1), [[0.0; 4]; 4]);
        for _ in 0..DRAWS {
            let drawn = draw(&[0, 1, 2, 3], 2, 0.3, &mut rng);
            shares[drawn[0] as usize][drawn[1] as usize] += 1.0 / DRAWS as f64;
        }
        let weights: [f64; 4] = [0.343, 0.441, 0.189, 0.027];
        for (first, row) in shares.iter().enumerate() {
            for (second, share) in row.iter().enumerate() {
                let both = weights[first] * weights[second] / (1.0 - weights[first]);
                let expected = if first == second { 0.0 } else { both };
                assert!((share - expected).abs() < 0.007, "{first}, {second}: {share}");
            }
        }
    }

    #[test]
    fn a_certain_draw_begins_at_one_end() {
        let (mut rng, brokers) = (Rng::with_seed(1), Vec::from_iter(1..=2000));
        assert_eq!(draw(&brokers, 3, 0.0, &mut rng), [1, 2, 3]);
        assert_eq!(draw(&brokers, 3, 1.0, &mut rng), [2000, 1999, 1998]);
        assert_eq!(draw(&[7], 1, 1.0, &mut rng), [7]);
    }
}
