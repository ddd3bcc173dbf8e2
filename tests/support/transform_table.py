"""A `TransformSource` whose transforms a test sets."""


class TransformTable(dict):
    """Maps (target_frame, source_frame) to a StampedTransform."""

    robot_frames = ("camera",)

    def lookup_transform(self, target_frame, source_frame):
        return self.get((target_frame, source_frame))

    def is_descendant(self, frame, _):
        return frame in self.robot_frames
