//! What to tell someone who used a name that does not exist.

/// The nearest of `known` if one is near, else the list of them.
pub fn suggest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    const LISTED: usize = 20;
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    // The name may be an agent's, and the distance takes quadratic time.
    let wrong: String = wrong.chars().take(128).flat_map(char::to_lowercase).collect();
    let nearest = known
        .iter()
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name))
        .filter(|(distance, name)| *distance <= (name.len().max(wrong.len()) / 3).max(1))
        .min_by_key(|(distance, _)| *distance);
    match (nearest, known.len()) {
        (Some((_, name)), _) => format!("did you mean `{name}`?"),
        (None, 0) => "there are none".to_owned(),
        (None, count) => {
            let more = if count > LISTED { ", …" } else { "" };
            format!("expected one of `{}`{more}", known[..count.min(LISTED)].join("`, `"))
        }
    }
}
