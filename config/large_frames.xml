<?xml version="1.0"?>
<!-- For a camera node on the same machine as the deploy node, with Fast DDS:
       FASTRTPS_DEFAULT_PROFILES_FILE=config/large_frames.xml ros2 run ...
     From Kilted on, the variable is FASTDDS_DEFAULT_PROFILES_FILE.
     The default 512 kB of shared memory is less than one raw 640x480 frame. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_memory</transport_id>
      <type>SHM</type>
      <segment_size>16000000</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="camera" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
