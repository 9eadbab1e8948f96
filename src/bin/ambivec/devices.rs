//! `ambivec devices`

use ambivec::{DeviceInfo, Result};
use serde_json::{Map, Value, json};

use crate::output::{Exit, print, table};

pub fn run(json: bool) -> Result<Exit> {
    let survey = ambivec::survey();
    if json {
        let devices: Vec<_> = survey.devices.iter().map(as_json).collect();
        let absent: Vec<_> = survey.absent.iter().map(|gone| json!({ "id": gone.id, "reason": gone.reason })).collect();
        print(json!({ "devices": devices, "absent": absent }))?;
    } else {
        let absent = survey.absent.iter().map(|gone| format!("{}: absent\n  {}", gone.id, gone.reason));
        print(survey.devices.iter().map(as_text).chain(absent).collect::<Vec<_>>().join("\n\n"))?;
    }
    Ok(Exit::Success)
}

pub fn as_json(device: &DeviceInfo) -> Value {
    let details: Map<_, _> = device.details.iter().map(|(label, text)| (label.clone(), json!(text))).collect();
    json!({
        "id": device.id,
        "name": device.name,
        "memory_bytes": device.memory_bytes,
        "placement": device.placement.to_string(),
        "placement_reason": device.placement_reason,
        "details": details,
    })
}

pub fn as_text(device: &DeviceInfo) -> String {
    let mut lines = vec![("placement", format!("{}: {}", device.placement, device.placement_reason))];
    lines.extend(device.memory_bytes.map(|bytes| ("memory", format!("{:.1} GiB", bytes as f64 / 2f64.powi(30)))));
    lines.extend(device.details.iter().map(|(label, text)| (label.as_str(), text.clone())));
    format!("{}: {}\n{}", device.id, device.name, table(2, &lines))
}
