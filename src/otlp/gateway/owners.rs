//! Says whose native telemetry it is, by the same `user` and `team` as hooktel's own records.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;

use crate::model::record::Field;
use crate::otlp::{self, Batch, KeyValue, Metrics, Resource, attribute};
use crate::system::config::Identity;

pub fn stamp(batch: &mut Batch, identity: &Identity) {
    batch.retain_resources(|resource| {
        for (field, name) in identity.owners() {
            set(&mut resource.attributes, attribute(field.name(), name));
        }
        for (field, name) in identity.owners_by_tag() {
            if otlp::text(&resource.attributes, field.name()).is_none() {
                set(&mut resource.attributes, attribute(field.name(), name));
            }
        }
        true
    });
    if let Batch::Metrics(metrics) = batch {
        copy_to_data_points(metrics);
    }
}

fn set(attributes: &mut Vec<KeyValue>, new: KeyValue) {
    attributes.retain(|old| old.key != new.key);
    // A list that is too long is cut at its end.
    attributes.insert(0, new);
}

fn owners_of(resource: Option<&Resource>) -> Vec<KeyValue> {
    let owner = |field: Field| {
        let name = otlp::text(&resource?.attributes, field.name())?;
        Some(attribute(field.name(), name))
    };
    Field::OWNERS.into_iter().filter_map(owner).collect()
}

/// Prometheus makes labels of a data point's attributes, and not of its resource's.
fn copy_to_data_points(metrics: &mut Metrics) {
    for resource in &mut metrics.resource_metrics {
        let owners = owners_of(resource.resource.as_ref());
        let label = |attributes: &mut Vec<KeyValue>| {
            owners.iter().for_each(|owner| set(attributes, owner.clone()));
        };
        for metric in resource.scope_metrics.iter_mut().flat_map(|scope| &mut scope.metrics) {
            match &mut metric.data {
                Some(Data::Sum(sum)) => {
                    sum.data_points.iter_mut().for_each(|point| label(&mut point.attributes))
                }
                Some(Data::Gauge(gauge)) => {
                    gauge.data_points.iter_mut().for_each(|point| label(&mut point.attributes))
                }
                Some(Data::Histogram(histogram)) => {
                    histogram.data_points.iter_mut().for_each(|point| label(&mut point.attributes))
                }
                _ => {}
            }
        }
    }
}
